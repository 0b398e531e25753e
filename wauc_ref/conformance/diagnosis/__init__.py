"""Why an operation fails. A cause is named only if it gives the very answers that were found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

import wauc_ref
from wauc_ref.conformance.case import Answer, Case
from wauc_ref.conformance.diagnosis.misreadings import misreadings
from wauc_ref.conformance.diagnosis.observed import Observed, observed, positives_of, scope
from wauc_ref.conformance.diagnosis.relations import FEWEST, relation, roughly, size_of_errors
from wauc_ref.conformance.diagnosis.suspects import SUSPECTS, Suspect
from wauc_ref.conformance.judging import Result, close, objection, read_result, truth, wrong_parts
from wauc_ref.conformance.operations import ask
from wauc_ref.conformance.tolerances import METRIC

UNKNOWN = "not known"
#: The oracle is slow on longer samples, so they are tried only where nothing shorter fails.
LONG = 300
#: When no suspect gives every wrong answer, each is tried on this many for a share of them.
SAMPLED = 6
#: The share of the wrong answers that it must then give to be named.
MOST = 0.75

Answered = list[tuple[Case, Answer]]


class Diagnosis(NamedTuple):
    cause: str
    reproduced: bool
    #: Facts about the answers, which hold whatever the cause is.
    evidence: tuple[str, ...]


def reproduces(suspect: Suspect, each: Observed) -> bool | None:
    """Whether the oracle with this bug gives this answer. None if it gives no answer."""
    case = each.case
    try:
        asked = replace(case, arguments=suspect.asks(case.arguments))
        found = suspect.undo(case, each.found)
    except (KeyError, TypeError, ValueError, IndexError):  # the bug cannot arise in this case
        return not each.wrong
    if suspect.oracle is wauc_ref and found is each.found and asked.id == case.id:
        return not each.wrong
    answer = truth(asked) if suspect.oracle is wauc_ref else ask(suspect.oracle, asked)
    try:
        expected = read_result(case.operation, answer.value)
        if not expected.keys() >= found.keys():
            return None
        if suspect.oracle is not wauc_ref and case.operation in ("optimal_thresholds", "roc_hull"):
            return all(_same_rules(case, found[name], expected[name], name) for name in found)
        if each.rough and _roughly(found, expected):
            return True
        return not wrong_parts(asked, found, expected)
    except (KeyError, ValueError):
        return None


def _roughly(found: Result, expected: Result) -> bool:
    return all(roughly(found[name], expected[name]) for name in found)


def _same_rules(case: Case, found: np.ndarray, expected: np.ndarray, part: str) -> bool:
    """The judge accepts any best threshold. A wrong one must flag the very same rows."""
    if part not in ("result", "thresholds"):
        return close(found, expected, METRIC[case.dtype])
    scores = np.array(case.arguments["y_score"])
    scores = scores[np.array(case.arguments.get("sample_weight", [1] * len(scores))) > 0]
    return np.array_equal(scores > found[:, None], scores > expected[:, None])


def _count(suspect: Suspect, wrong: list[Observed], misses: int) -> int:
    """How many wrong answers it gives, or 0 once it has missed more than `misses`."""
    hits = unanswered = 0
    for each in wrong:
        verdict = reproduces(suspect, each)
        if verdict is None:
            unanswered += 1
        elif verdict:
            hits += 1
        else:
            misses -= 1
        if misses < 0 or unanswered > hits + FEWEST:
            return 0
    return hits


def _beyond_chance(wrong: list[Observed]) -> bool:
    """Whether to give these answers is beyond chance. Many bugs give 0, 1/2 or 1."""
    values = [np.concatenate(list(each.found.values())) for each in wrong]
    unround = {x.tobytes() for x in values if (x[np.isfinite(x)] % 0.25).any()}
    return len(wrong) >= FEWEST and len(unround) > 1


def _culprits(
    suspects: list[Suspect], wrong: list[Observed], right: list[Observed]
) -> tuple[list[str], str]:
    """The suspects that fit best, if any gives the wrong answers, and the evidence for them."""
    ranked = []
    for suspect in suspects:
        if (hits := _count(suspect, wrong, 0)) > len(wrong) / 2:
            spared = sum(reproduces(suspect, each) is False for each in right)
            # A bug may strike only under some condition, but then it must explain all else.
            allowed = 1 if hits >= FEWEST else 0
            if spared <= allowed or (hits == len(wrong) and _beyond_chance(wrong)):
                ranked.append(((spared, -hits), suspect))
    if not ranked:
        return [], ""
    spared, hits = best = min(rank for rank, _ in ranked)
    evidence = f"the oracle with this bug gives the same wrong answer in {-hits} of {len(wrong)}"
    evidence += " cases tried"
    if spared:
        evidence += f", but also fails {spared} that passed"
    if not _beyond_chance(wrong):
        evidence += "; so few answers cannot rule out another bug with the same effect"
    fitting = [suspect for rank, suspect in ranked if rank == best]
    # A misread argument is often a known bug in other words.
    known = [suspect for suspect in fitting if suspect in SUSPECTS]
    names = list(dict.fromkeys(suspect.name for suspect in known or fitting))
    if spared > -hits:
        names = [f"{name}, in some cases only" for name in names]
    return names, evidence


def _in_part(suspects: list[Suspect], wrong: list[Observed], right: list[Observed]) -> Diagnosis:
    """With two bugs, neither gives every answer."""
    tried = wrong[:: -(-len(wrong) // SAMPLED)]
    counts = [_count(each, tried, len(tried) // 2) for each in suspects]
    if max(counts) < FEWEST:
        return Diagnosis(UNKNOWN, False, ())
    # So few answers often leave a tie, which all of them then break.
    leaders = [each for each, count in zip(suspects, counts, strict=True) if count == max(counts)]
    best, given = max(
        ((leader, [each for each in wrong if reproduces(leader, each)]) for leader in leaders),
        key=lambda pair: len(pair[1]),
    )
    if any(reproduces(best, each) is False for each in right):
        return Diagnosis(UNKNOWN, False, ())
    share = f"gives {len(given)} of the {len(wrong)} wrong answers, and the rest have another cause"
    if len(given) >= MOST * len(wrong) and _beyond_chance(given):
        return Diagnosis(best.name, True, (f"the oracle with this bug {share}",))
    return Diagnosis(UNKNOWN, False, (f'the oracle with "{best.name}" {share}',))


def _short(answers: list[Observed]) -> list[Observed]:
    return [each for each in answers if len(positives_of(each.case.arguments)) < LONG]


def _of_wrong_numbers(wrong: list[Observed], passes: Answered) -> Diagnosis:
    parts = list(dict.fromkeys(part for each in wrong for part in each.wrong))
    relations = {part: relation(wrong, part) for part in parts}
    stated = [each for each in relations.values() if each]
    evidence = [size_of_errors(wrong, part) for part in parts if not relations[part]]
    if fine := [part for part in wrong[0].found if part not in parts]:
        evidence.append(f"these parts are never wrong: {', '.join(fine)}")
    evidence.append(scope([each.case for each in wrong], [case for case, _ in passes]))
    facts = [each for each in dict.fromkeys(evidence) if each]
    tried = _short(wrong) or wrong
    right = _short(list(observed(passes)))
    operation = wrong[0].case.operation
    suspects = [each for each in SUSPECTS if each.touches(operation)]
    suspects += misreadings([each.case for each in tried])
    names, proof = _culprits(suspects, tried, right)
    if stated and (not names or not any(names[0] == each.name for each in SUSPECTS)):
        alike = [f"the same answers come from: {', or '.join(names)}"] if names else []
        proof = "that holds in every case in which that part is wrong"
        return Diagnosis("; ".join(stated), True, (proof, *alike, *facts))
    if names and not _beyond_chance(tried) and (len(names) > 2 or len(right) < SAMPLED):
        doubt = f"too few cases tell these from other bugs: {'; '.join(names[:SAMPLED])}"
        return Diagnosis(UNKNOWN, False, (doubt, *facts))
    if names:
        return Diagnosis(", or ".join(names), True, (proof, *stated, *facts))
    partly = _in_part(suspects, tried, right)
    return partly._replace(evidence=(*partly.evidence, *facts))


def diagnose(failures: Answered, passes: Answered) -> Diagnosis:
    """From one operation's answers, with the failures smallest first."""
    # No suspect spans several steps, or more than two classes.
    if {"batches", "steps", "y_probability"} & failures[0][0].arguments.keys():
        kinds = dict.fromkeys(case.exposes for case, _ in failures)
        return Diagnosis(UNKNOWN, False, (f"the failing cases test: {'; '.join(kinds)}",))
    if all("repeat" in case.arguments for case, _ in failures):
        return Diagnosis("it fails only on a million rows", True, ("a long sum may be rounding",))
    wrong = list(observed(failures))
    numbered = {each.case.id for each in wrong}
    others: dict[str, list[Case]] = {}
    for case, answer in failures:
        if case.id not in numbered and not (case.refused and answer.kind == "result"):
            others.setdefault(str(objection(case, answer)), []).append(case)
    accepted = [case.exposes for case, answer in failures if case.refused and answer[0] == "result"]
    facts = []
    for problem, cases in others.items():
        valid = [case for case in cases if not case.refused]
        where = scope(valid, [case for case, _ in passes]) if valid and not wrong else None
        facts.append(f"in {len(cases)} of the failing cases: {problem}")
        if where:
            facts.append(where)
    lenient = "; ".join(dict.fromkeys(map(str, accepted)))
    if not wrong and not others:
        return Diagnosis(lenient, True, ("every valid case passes",))
    if lenient:
        facts.append(f"on bad input: {lenient}")
    seen = tuple(facts)
    if wrong:
        with np.errstate(all="ignore"):
            gross = [each for each in wrong if not _roughly(each.found, each.expected)]
            if 0 < len(gross) < len(wrong) * MOST:  # rounding would hide the larger fault
                seen += (f"{len(wrong) - len(gross)} more are right only to single precision",)
                wrong = [each._replace(rough=True) for each in gross]
            found = _of_wrong_numbers(wrong, passes)
        return found._replace(evidence=found.evidence + seen)
    answer = next(answer for case, answer in failures if case in next(iter(others.values())))
    plain = {"fault": str(answer.value), "error": "it raises on valid input"}
    plain |= dict.fromkeys(("missing", "unsupported"), "answers are missing")
    return Diagnosis(plain.get(answer.kind, UNKNOWN), answer.kind in plain, seen)
