"""The calls inside an optimizer's closure are the script's, and are recorded in their order."""

from support import query, record_script

SOURCE = """
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def closure():
        optimizer.zero_grad()
        model(torch.ones(2, 4)).sum().backward()

    optimizer.step(closure)
    optimizer.step(closure=closure)
"""


def test_a_closure_without_arguments_is_followed(tmp_path):
    rows = query(record_script(tmp_path, SOURCE), "SELECT call FROM events WHERE call != 'term' ORDER BY seq, position")
    assert [row["call"] for row in rows] == ["zero_grad", "forward", "backward", "closure", "step"] * 2
