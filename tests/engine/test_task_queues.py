import random
from collections import defaultdict

import pytest

from hsim_dist.engine.cluster import TaskQueues
from hsim_dist.engine.tasks import Task


def handed_out(tasks, workers):
    queues, found = TaskQueues(tasks), []
    while queues:
        worker = next(workers)
        found.append((worker, queues.next_for(worker)))
    return found


@pytest.mark.parametrize("seed", range(20))
def test_every_task_is_handed_out_once_though_workers_come_and_go(seed):
    chance = random.Random(seed)
    tasks = [Task(str(n), 1, None, chance.choice([None, n // 7, n // 7])) for n in range(100)]
    workers = (f"w{turn // 30 + chance.randrange(3)}" for turn in range(1000))
    assert sorted(task for _, task in handed_out(tasks, workers)) == sorted(tasks)


def test_a_group_stays_on_one_worker_until_no_other_is_left():
    tasks, workers_of = [Task(str(n), 1, None, n // 8) for n in range(40)], defaultdict(set)
    for worker, task in handed_out(tasks, iter("ab" * 20)):
        workers_of[task.group].add(worker)
    assert workers_of == {0: {"a"}, 1: {"b"}, 2: {"a"}, 3: {"b"}, 4: {"a", "b"}}
