"""Filter one group of states through a block, in one compiled call."""

from typing import NamedTuple

from uvar.compiled import Flags, Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import INF
from uvar.solvers.chains.passes import Sizes, Trail, forwards
from uvar.solvers.chains.rows import Chain, copy
from uvar.solvers.chains.settling import Work
from uvar.tracking.blocks import Block
from uvar.tracking.linear.stages import Routines, fill_stages
from uvar.tracking.loop import HI, LO
from uvar.tracking.program import Program


class Memory(NamedTuple):
    stages: Ints  # [0]: of the window
    rows: Floats
    boxes: Floats
    centres: Floats
    summary: Floats
    hidden: Flags  # the states and then the outputs that are not reported


class Run(NamedTuple):
    """The stages that were remembered and then a block's, with room for a window more."""

    chain: Chain
    trail: Trail
    steps: Ints  # of each stage
    marks: Ints  # the block's first stage, and the first that is not done


class Filter(NamedTuple):
    program: Program
    routines: Routines
    blank: Floats
    seen: Ints
    work: Work
    sizes: Sizes
    places: Ints  # for each state and then output: where it is in a result, and in `Trail.found`
    memory: Memory
    run: Run


@kernel
def advance(own: Filter, block: Block, out: Floats) -> int:
    """Narrow the bounds in `out`, which has the steps to do. Returns how many have a solution."""
    memory, (chain, (found, firsts, summaries), steps, marks) = own.memory, own.run
    window, start = Chain(memory.rows, memory.boxes, memory.centres, chain.states), memory.stages[0]
    _copy_stages(chain, window, 0, start)
    _copy_rows(summaries[0], memory.summary)
    end = start + fill_stages(
        own.program, own.routines, own.blank, block, chain.rows[start:], steps[start:], own.seen
    )
    while end > start and steps[end - 1] >= len(out):
        end -= 1
    for stage in range(start, end):
        for i in range(found.shape[1]):
            found[stage, i, 0], found[stage, i, 1] = -INF, INF
        for k in range(len(own.places)):
            if not memory.hidden[k]:
                copy(found[stage, own.places[k, 1]], out[steps[stage], own.places[k, 0], LO:])
    firsts[start - 1] = 0
    stop = forwards(own.work, own.sizes, chain, Trail(found[:end], firsts, summaries), start)
    marks[0], marks[1], memory.stages[0] = start, stop, stop - firsts[stop - 1]
    _copy_stages(window, chain, firsts[stop - 1], stop)
    _copy_rows(memory.summary, summaries[firsts[stop - 1]])
    done = steps[stop] if stop < end else len(out)
    report(own.run, own.places, memory.hidden, out, 0, done)
    return int(done)


@kernel
def report(run: Run, places: Ints, hidden: Flags, out: Floats, first: int, stop: int) -> None:
    """Each of these steps gets the bounds of its last stage."""
    for stage in range(run.marks[0], run.marks[1]):
        step, found = run.steps[stage], run.trail.found[stage]
        for k in range(len(places) if first <= step < stop else 0):
            if not hidden[k]:
                quantity, place = places[k, 0], places[k, 1]
                out[step, quantity, LO], out[step, quantity, HI] = found[place, 0], found[place, 1]


@inlined
def _copy_rows(target: Floats, source: Floats) -> None:
    for r in range(len(target)):
        copy(target[r], source[r])


@internal
def _copy_stages(target: Chain, source: Chain, first: int, stop: int) -> None:
    for stage in range(first, stop):
        _copy_rows(target.rows[stage - first], source.rows[stage])
        _copy_rows(target.boxes[stage - first], source.boxes[stage])
        copy(target.centres[stage - first], source.centres[stage])
