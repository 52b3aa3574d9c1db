"""Two pumps with Weibull lifetimes, and what an alarm on one says about the whole system."""

import symmotbf as sm


def main():
    bn = sm.networks.reliability()
    print(bn, end="\n\n")
    for evidence in ({}, {"Alarm": "sounding"}, {"LifeA": sm.Between(low=3)}):
        failure, life = bn.query("System", evidence)["failed"], bn.query("LifeB", evidence)
        low, high = life.interval(0.9)
        print(f"Given {evidence}: P(system fails) = {failure:.4f};")
        print(
            f"  pump B lasts {life.mean():.2f} years on average, 90% within {low:.2f} to {high:.2f}"
        )


if __name__ == "__main__":
    main()
