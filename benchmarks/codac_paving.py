"""Pave one workload with codac, and print the CPU seconds and the inner and outer volumes.

    python codac_paving.py SHARED WORKLOAD RESOLUTION

Version 1 is the faster on separators. Version 2 does the exponentials, with no inner part.
Only the paving is timed, not the building of its separator nor the summing of its volume.
"""

import math
import sys
import time

import codac


def separator(name, workloads):
    def within(variables, formula, value, bound):
        return codac.SepFwdBwd(codac.Function(*variables, formula), codac.Interval(value).inflate(bound))

    def ring(variables, beacon, reading):
        return within(variables, f"sqrt(sqr(x-({beacon[0]}))+sqr(y-({beacon[1]})))", *reading)

    if name == "pose":
        parts = []
        for beacon, distance, bearing in workloads.pose():
            angle = f"atan2(({beacon[1]})-y,({beacon[0]})-x)-h"
            parts += [ring("xyh", beacon, distance), within("xyh", angle, *bearing)]
        return codac.SepInter(parts), [[-10, 10], [-10, 10], [-math.pi, math.pi]]
    parts = [
        ring("xy", *row) for row in (workloads.rings() if name == "rings" else workloads.rings(6, wrong=4))
    ]
    if name == "rings":
        return codac.SepInter(parts), [[-10, 10]] * 2
    relaxed = codac.SepQInterProjF(parts)
    relaxed.q = 1
    return relaxed, [[-10, 10]] * 2


def separated(name, workloads, resolution):
    sep, domain = separator(name, workloads)
    start = time.process_time()
    boxes = codac.SIVIA(
        codac.IntervalVector(domain), sep, resolution, display_result=False, return_result=True
    )
    seconds = time.process_time() - start
    inner, unknown = (sum(b.volume() for b in boxes[k]) for k in (codac.SetValue.IN, codac.SetValue.UNKNOWN))
    return seconds, inner, inner + unknown


def contracted(workloads, resolution):
    p, rows = codac.VectorVar(4), workloads.exponentials()
    curve = codac.vec(*(p[0] * codac.exp(-p[1] * t) + p[2] * codac.exp(-p[3] * t) for t, _ in rows))
    readings = codac.IntervalVector([[y - bound, y + bound] for _, (y, bound) in rows])
    contractor = codac.CtcInverse(codac.AnalyticFunction([p], curve), readings, with_centered_form=False)
    start = time.process_time()
    paving = codac.pave(codac.IntervalVector([[2, 60], [0, 1], [-30, -1], [0, 0.5]]), contractor, resolution)
    seconds = time.process_time() - start
    return seconds, 0.0, sum(box.volume() for box in paving.boxes(codac.PavingOut.outer))


if __name__ == "__main__":
    shared, name, resolution = sys.argv[1], sys.argv[2], float(sys.argv[3])
    sys.path.insert(0, f"{shared}/referee")
    import workloads

    print(
        *(
            contracted(workloads, resolution)
            if name == "exponentials"
            else separated(name, workloads, resolution)
        )
    )
