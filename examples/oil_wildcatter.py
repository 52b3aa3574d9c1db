"""Whether to test for oil and whether to drill, and what the test is worth."""

import symmotbf as sm


def main():
    diagram = sm.networks.oil_wildcatter()
    best, untested = diagram.solve(), diagram.solve({"Test": "no"})
    print(best, end="\n\n")
    print(f"The test adds {best.expected_utility - untested.expected_utility:.1f}, net of its cost")
    print(f"P(drill) = {sm.BayesianNetwork(best.cpds).query('Drill')['yes']:.2f}")


if __name__ == "__main__":
    main()
