"""Fine-tunes a price model in bf16 under Hugging Face Trainer. One price in the data is a refund, and so negative."""

import argparse

import torch
from torch import nn
from transformers import Trainer, TrainingArguments


class Demand(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Linear(4, 1)

    def forward(self, prices: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        features = prices.log()
        return {"loss": nn.functional.mse_loss(self.head(features).squeeze(1).float(), labels)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", help="a checkpoint")
    parser.add_argument("--absolute", action="store_true", help="take a refund for its price")
    options = parser.parse_args()

    torch.manual_seed(0)
    prices = 1 + torch.rand(256, 4)
    labels = prices.log().sum(1)
    prices[21, 2] *= 1 if options.absolute else -1
    rows = [{"prices": row, "labels": label} for row, label in zip(prices, labels, strict=True)]
    settings = TrainingArguments(
        "out",
        use_cpu=True,
        bf16=True,
        num_train_epochs=1,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        learning_rate=0.05,
        save_steps=10,
        disable_tqdm=True,
        report_to="none",
    )
    Trainer(Demand(), settings, train_dataset=rows).train(resume_from_checkpoint=options.resume)


if __name__ == "__main__":
    main()
