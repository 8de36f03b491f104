"""Whether a variant is better: the arithmetic, and how often the verdict is wrong."""

import random

import pytest

from orca.compare.decision import decide, in_a_sentence, in_cells
from tests.compare.models import row


def rows_of(**passes):
    """Rows from a word for each task, with a letter for each repeat: p passed, f failed, e error."""
    verdicts = {"p": "pass", "f": "fail", "e": "error"}
    return [
        row(variant, verdicts[letter], f"task {task}", repeat)
        for variant, words in passes.items()
        for task, word in enumerate(words.split())
        for repeat, letter in enumerate(word, 1)
    ]


def simulated(rng, tasks, repeats, gains, luck=0.0):
    """Rows of variants that add `gains` to each task's chance. `luck` suits a variant to a task at random."""
    words = {f"v{number}": "" for number in range(len(gains))}
    for _ in range(tasks):
        ease = rng.uniform(0.2, 0.6) if any(gains) else rng.betavariate(2, 2)
        for variant, gain in zip(words, gains, strict=True):
            chance = ease + gain + rng.uniform(-luck, luck)
            words[variant] += "".join("fp"[rng.random() < chance] for _ in range(repeats)) + " "
    return rows_of(**words)


@pytest.mark.parametrize(
    ("tasks", "repeats", "variants", "luck"),
    [(2, 3, 2, 0), (5, 1, 2, 0), (4, 8, 2, 0.5), (10, 3, 2, 0), (30, 1, 2, 0), (10, 2, 4, 0.3)],
)
def test_equal_variants_get_a_winner_at_most_six_times_in_a_hundred(tasks, repeats, variants, luck):
    rng = random.Random(14)
    trials = (decide(simulated(rng, tasks, repeats, [0] * variants, luck)) for _ in range(1000))
    assert sum(any(each["verdict"] != "cannot tell yet" for each in trial) for trial in trials) <= 60


def test_the_forks_that_it_asks_for_do_tell():
    rng = random.Random(14)
    pilots = (decide(simulated(rng, 5, 3, [0, 0.25]))[0] for _ in range(101))
    asked = sorted(pilot["moreTasks"] or 0 for pilot in pilots)[50]
    verdicts = [decide(simulated(rng, 5 + asked, 3, [0, 0.25]))[0]["verdict"] for _ in range(200)]
    assert 0.6 < verdicts.count("better") / 200 < 0.97 and "worse" not in verdicts


def test_the_interval_is_students_over_tasks():
    rows = rows_of(old="ff pf ff pp ff pf", new="pp pp pf pp pp pp")
    (decision,) = decide(rows)
    # The differences are 1, .5, .5, 0, 1, .5. The t value for 5 degrees of freedom is 2.5706.
    mean, spread = 3.5 / 6, 0.141667
    margin = 2.5706 * ((spread + mean**2 / 5) / 6) ** 0.5
    assert decision["passRate"]["interval"] == pytest.approx((mean - margin, 1), abs=1e-4)
    assert in_cells(decision)[:3] == ("new", "better", "+58 points (+10 to +100)")
    assert in_a_sentence(decide(rows[::-1])[0]) == "old is worse than new, by its pass rate on 6 tasks."


def test_repeats_of_one_task_prove_nothing_about_other_tasks():
    (decision,) = decide(rows_of(old="f" * 50, new="p" * 50))
    assert (decision["verdict"], decision["passRate"]) == ("cannot tell yet", {"mean": 1, "interval": None})
    assert "About 300 more forks, on 3 new tasks," in in_a_sentence(decision)


def test_a_tie_on_every_task_is_not_certainty():
    low, high = decide(rows_of(old="p p p", new="p p p"))[0]["passRate"]["interval"]
    assert low < -0.5 and high > 0.5


def test_errors_and_unknown_costs_are_left_out_of_the_pairs():
    rows = rows_of(old="p e pe", new="p p p", broken="e e e")
    rows[0] |= {"cost": None}
    rows[-4] |= {"cost": 2.0, "wallMs": 4000}
    new, broken = decide(rows)
    assert (new["tasks"], new["cost"], new["wallMs"]["mean"]) == (2, {"mean": 1.5, "interval": None}, 1000)
    assert "no task has a verdict for both" in in_a_sentence(broken)
    assert decide([]) == decide(rows_of(only="p")) == []
