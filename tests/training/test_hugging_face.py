"""`CostTrainer` with the real library, on a tiny model built from a config."""

import sys

import pytest
import torch

import wauc_fast
from tests.small_models import COSTS, LABELLED, LOSSES, parameters_of, same_state, state_of
from tests.tolerances import SINGLE, assert_close

transformers = pytest.importorskip("transformers")


def model_for(outputs, dropout=0.0, kind=transformers.BertForSequenceClassification):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "vocab_size": 12}
    dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    config = transformers.BertConfig(
        num_hidden_layers=1, num_labels=outputs, initializer_range=0.5, **sizes, **dropouts
    )
    return kind(config)


def examples(rows, labels=None, seed=0):
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(12, (rows, 6), generator=generator)
    target = (ids[:, : labels or 1] > 7).long().squeeze(1)
    target[3] = -100
    weight = torch.rand(rows, generator=generator)
    return [
        {"input_ids": x, "labels": y, "weight": float(w), "unused": 0}
        for x, y, w in zip(ids, target, weight, strict=True)
    ]


def trainer_for(folder, model, loss, data, held_out=None, costs=None, **settings):
    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "save_strategy": "no"}
    plain = {
        "optim": "sgd",
        "learning_rate": 0.1,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
    }
    args = transformers.TrainingArguments(str(folder), **quiet | plain | settings)
    return wauc_fast.CostTrainer(
        model, args, criterion=loss, costs=costs, train_dataset=data, eval_dataset=held_out
    )


def by_hand(model, data):
    batch = transformers.default_data_collator(data)
    logits = model(batch["input_ids"]).logits
    target = batch["labels"]
    if logits.shape[-1] == 2:
        logits = logits[..., 1] - logits[..., 0]
    return logits.view_as(target), target, batch["weight"].view(-1, *[1] * (target.ndim - 1))


def assert_one_step_on_the_joined_batch(folder, make, outputs, size, parts):
    data = examples(32, 3 if outputs == 3 else None)
    twin = model_for(outputs)
    settings = {"per_device_train_batch_size": size, "gradient_accumulation_steps": parts}
    trainer = trainer_for(folder, model_for(outputs), make(), data, max_steps=1, **settings)
    reported = trainer.train().training_loss
    loss = make(distributed=False)
    (expected := loss(*by_hand(twin, data))).backward()
    torch.optim.SGD(twin.parameters(), 0.1).step()
    assert_close(reported, expected, SINGLE)
    start = parameters_of(model_for(outputs))
    # Judged by the step, which is a hundredth of the weights.
    assert_close(
        parameters_of(trainer.model) - start, parameters_of(twin) - start, 100 * SINGLE, floor=0
    )
    for name, value in state_of(loss).items():
        assert_close(trainer.criterion.state_dict()[name], value, SINGLE)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("outputs", "size", "parts"), [(1, 32, 1), (2, 8, 4), (3, 12, 3)])
def test_a_step_is_that_of_the_joined_batch(tmp_path, name, outputs, size, parts):
    make = (LABELLED if outputs == 3 else LOSSES)[name]
    assert_one_step_on_the_joined_batch(tmp_path, make, outputs, size, parts)


def assert_evaluates(folder, model, data):
    loss = LOSSES["cost_space"]()
    trainer = trainer_for(folder, model, loss, None, data)
    before = state_of(loss)
    logits, target, weight = by_hand(model, data)
    known = target >= 0
    options = {"prior": 0.3, "sample_weight": weight.expand_as(target)[known]}
    expected = wauc_fast.expected_cost(target[known], logits[known], COSTS, **options)
    assert_close(trainer.evaluate()["eval_expected_cost"], expected, SINGLE)
    assert same_state(loss, before)
    return trainer


def test_evaluation_reports_the_cost_and_leaves_the_state(tmp_path):
    trainer = assert_evaluates(tmp_path, model_for(2), examples(21))
    unlabelled = [{"input_ids": each["input_ids"]} for each in examples(5)]
    assert trainer.predict(unlabelled).predictions.shape == (5, 2)
    trainer.compute_metrics = lambda found: {"rows": len(found.label_ids)}
    assert {"eval_rows", "eval_expected_cost", "eval_loss"} <= trainer.evaluate().keys()


def test_tokens(tmp_path):
    model = model_for(2, kind=transformers.BertForTokenClassification)
    assert_evaluates(tmp_path, model, examples(21, labels=6))


def test_resuming_is_exact(tmp_path):
    def trained(folder, resume=None):
        settings = {"gradient_accumulation_steps": 2, "max_steps": 7, "optim": "adamw_torch"}
        settings |= {"save_strategy": "steps", "save_steps": 4}
        trainer = trainer_for(folder, model_for(2, 0.2), LOSSES["wauc"](), examples(48), **settings)
        trainer.train(resume)
        return trainer

    unbroken = trained(tmp_path / "a")
    resumed = trained(tmp_path / "b", str(tmp_path / "a" / "checkpoint-4"))
    assert torch.equal(parameters_of(resumed.model), parameters_of(unbroken.model))
    assert same_state(resumed.criterion, state_of(unbroken.criterion))


def test_the_best_model_is_the_cheapest(tmp_path):
    settings = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    settings["metric_for_best_model"] = "expected_cost"
    data = examples(48), examples(64, seed=1)
    trainer = trainer_for(tmp_path, model_for(1), LOSSES["cost_space"](), *data, **settings)
    trainer.train()
    costs = [
        each["eval_expected_cost"] for each in trainer.state.log_history if "eval_loss" in each
    ]
    assert trainer.evaluate()["eval_expected_cost"] == min(costs) < max(costs)


@pytest.mark.filterwarnings("ignore::wauc_fast.TrainingWarning")
def test_a_resumed_run_may_end_on_the_weights_that_it_began_with(tmp_path):
    settings = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    settings |= {"metric_for_best_model": "epoch_done", "greater_is_better": False}
    settings["per_device_train_batch_size"] = 2

    def trained(epochs, resume):
        parts = model_for(1), LOSSES["cost_space"](), examples(40), examples(8)
        trainer = trainer_for(tmp_path, *parts, num_train_epochs=epochs, **settings)
        trainer.compute_metrics = lambda _: {"epoch_done": epochs}  # so the first stays the best
        trainer.train(resume)
        return parameters_of(trainer.model)

    assert torch.equal(trained(1, None), trained(2, True))


def test_the_parts_of_one_warm_up_step_are_no_run_that_learnt_nothing(tmp_path):
    settings = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 20}
    settings |= {"lr_scheduler_type": "linear", "warmup_steps": 5, "max_steps": 1}
    trainer = trainer_for(tmp_path, model_for(1), LOSSES["cost_space"](), examples(20), **settings)
    assert trainer.train().global_step == 1
    assert torch.equal(parameters_of(trainer.model), parameters_of(model_for(1)))


def test_a_new_model_starts_from_a_new_state(tmp_path):
    args = trainer_for(tmp_path, model_for(1), loss := LOSSES["wauc"](), None, max_steps=3).args
    trainer = wauc_fast.CostTrainer(
        args=args, model_init=lambda: model_for(1), criterion=loss, train_dataset=examples(32)
    )
    assert trainer.train().training_loss == trainer.train().training_loss


@pytest.mark.parametrize("name", LOSSES)
def test_the_evaluation_loss_ignores_order_and_batch_size(tmp_path, name):
    data = examples(40)
    model = model_for(2)
    expected = LOSSES[name]().eval()(*by_hand(model, data))
    for rows, size in (data, 40), (sorted(data, key=lambda row: int(row["labels"])), 4):
        trainer = trainer_for(
            tmp_path, model, LOSSES[name](), None, rows, per_device_eval_batch_size=size
        )
        assert_close(trainer.evaluate()["eval_loss"], expected, SINGLE)


@pytest.mark.parametrize("outputs", [2, 3])
def test_three_classes_are_refused(tmp_path, outputs, device_path):
    data = [row | {"labels": torch.tensor(k % 3)} for k, row in enumerate(examples(16))]
    with pytest.raises(ValueError, match="MulticlassRule|one label for each class"):
        trainer_for(tmp_path, model_for(outputs), LOSSES["wauc"](), data).train()


def test_a_run_that_went_wrong_is_stopped(tmp_path):
    trainer = trainer_for(
        tmp_path, model_for(1), wauc_fast.CostSpaceLoss(COSTS, 0.001), examples(96)
    )
    with pytest.raises(ValueError, match="positive rate is far.*sampling_prior"):
        trainer.train()
    assert trainer.state.epoch == 1
    settings = {"max_steps": 20, "learning_rate": 0}
    with pytest.raises(RuntimeError, match="no weight moved"):
        trainer_for(tmp_path, model_for(1), LOSSES["wauc"](), examples(160), **settings).train()


def test_a_sigmoid_is_refused(tmp_path):
    model = model_for(1)
    model.classifier = torch.nn.Sequential(model.classifier, torch.nn.Sigmoid())
    with pytest.raises(ValueError, match="ends in a Sigmoid"):
        trainer_for(tmp_path, model, LOSSES["wauc"](), examples(16)).train()


@pytest.mark.parametrize(("outputs", "parts"), [(1, 1), (2, 2), (3, 2)])
def test_cross_entropy_is_a_baseline(tmp_path, outputs, parts):
    data = examples(32, 3 if outputs == 3 else None)
    logits, target, weight = by_hand(model_for(outputs), data)
    known = target >= 0
    rows = logits[known], target[known].float(), weight.expand_as(target)[known]
    loss = torch.nn.BCEWithLogitsLoss()
    settings = {"per_device_train_batch_size": 32 // parts, "gradient_accumulation_steps": parts}
    trainer = trainer_for(
        tmp_path, model_for(outputs), loss, data, data, COSTS, max_steps=1, **settings
    )
    cost = wauc_fast.expected_cost(rows[1], rows[0], COSTS, sample_weight=rows[2])
    assert_close(trainer.evaluate()["eval_expected_cost"], cost, SINGLE)
    expected = torch.nn.functional.binary_cross_entropy_with_logits(*rows) / rows[2].mean()
    assert_close(trainer.train().training_loss, expected, SINGLE)


def test_a_baseline_needs_costs_only_to_be_judged_by_them(tmp_path):
    given = tmp_path, model_for(1), torch.nn.BCEWithLogitsLoss(), None, examples(8)
    figures = trainer_for(*given).evaluate()
    assert figures["eval_loss"] > 0 and "eval_expected_cost" not in figures
    with pytest.raises(ValueError, match="pass costs="):
        trainer_for(*given, metric_for_best_model="expected_cost")


def test_versions_that_shrink_an_accumulated_gradient_are_refused(tmp_path, monkeypatch):
    model = model_for(1)
    trainer = wauc_fast.CostTrainer
    monkeypatch.setattr(sys.modules[trainer.__module__].transformers, "__version__", "5.3.0")
    with pytest.raises(ImportError, match="Install 5.5.4"):
        trainer_for(tmp_path, model, LOSSES["wauc"](), None, gradient_accumulation_steps=4)


def test_weights_that_are_not_finite_stop_the_run(tmp_path):
    trainer = trainer_for(tmp_path, model_for(1), LOSSES["cost_space"](), examples(16))
    trainer.model.classifier.weight.data[0, 0] = torch.nan
    with pytest.raises(RuntimeError, match="the weights are not finite"):
        trainer.train()


if __name__ == "__main__":  # on two ranks
    assert_one_step_on_the_joined_batch(sys.argv[1], LOSSES["wauc"], 2, 8, 2)
    assert_evaluates(sys.argv[1], model_for(2), examples(21))
    print("checked")
    torch.distributed.destroy_process_group()  # or a rank can abort while it exits
