"""Fine-tune a Transformers model for its expected cost. Needs the `transformers` extra.

To run offline it builds a tiny model, and the task is to spot one token. For real work use
`AutoModelForSequenceClassification.from_pretrained` and your tokenised data; the rest is the same.
"""

import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, TrainingArguments

from wauc_fast import Costs, CostSpaceLoss, CostTrainer, expected_cost

torch.manual_seed(0)
tokens = torch.randint(1, 80, (3000, 8))
labels = (tokens == 7).any(1).long()
rows = [{"input_ids": ids, "labels": label} for ids, label in zip(tokens, labels, strict=True)]
sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
model = BertForSequenceClassification(BertConfig(vocab_size=80, num_attention_heads=2, **sizes))

costs = Costs.from_ratio_range(5, 20)
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        learning_rate=3e-3,
        per_device_train_batch_size=32,
        gradient_accumulation_steps=2,
        num_train_epochs=5,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="expected_cost",
        dataloader_pin_memory=torch.cuda.is_available(),
    )
    trainer = CostTrainer(
        model,
        arguments,
        criterion=CostSpaceLoss(costs, prior=0.1),
        train_dataset=rows[:2000],
        eval_dataset=rows[2000:2500],
    )
    trainer.train()
    cost = trainer.evaluate(rows[2500:])["eval_expected_cost"]

trivial = expected_cost(labels[2500:], 0 * labels[2500:], costs, prior=0.1)
print(f"{cost:.3f} false alarms a row at the best cut-offs, against {trivial:.3f} with no model.")
