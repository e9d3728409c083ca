# expect: none

import torch
import torch.nn.functional as F

from rules.toy import Transposed, data

student, teacher = Transposed(8, 4), Transposed(8, 4)
opt = torch.optim.SGD([*student.parameters(), *teacher.parameters()], lr=0.01)
for x, _ in data:
    F.mse_loss(student(x), teacher(x).detach()).backward()
    opt.step()
    opt.zero_grad()
