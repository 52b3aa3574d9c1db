"""Diagnosis among 60 diseases from 100 findings: exactly, and by loopy belief propagation."""

import pandas as pd

import symmotbf as sm


def main():
    bn = sm.networks.qmr(diseases=60, findings=200, rng=0)
    patient = bn.do({"d7": "present", "d21": "present"}).sample(1, rng=0).iloc[0]
    evidence = patient[[f"f{k}" for k in range(1, 101)]].to_dict()
    print(f"A patient with d7 and d21 shows {list(evidence.values()).count('present')} findings")

    columns = {}
    for engine in (sm.Quickscore(bn), sm.LoopyBeliefPropagation(bn)):
        marginals = engine.marginals(evidence)
        columns[type(engine).__name__] = {
            f"d{k}": marginals[f"d{k}"]["present"] for k in range(1, 61)
        }
    print(pd.DataFrame(columns).nlargest(5, "Quickscore").round(4))
    print(marginals["d7"].convergence)


if __name__ == "__main__":
    main()
