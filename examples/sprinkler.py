"""Explaining away: rain makes the sprinkler a less likely cause of wet grass."""

import symmotbf as sm


def main():
    bn = sm.networks.sprinkler()
    for evidence in ({}, {"WetGrass": "true"}, {"WetGrass": "true", "Rain": "true"}):
        print(f"P(sprinkler on | {evidence}) = {bn.query('Sprinkler', evidence)['true']:.4f}")
    print("In rationals:", bn.exact().query("Sprinkler", {"WetGrass": "true"})["true"])
    print("Most probable explanation:", bn.mpe({"WetGrass": "true"}))


if __name__ == "__main__":
    main()
