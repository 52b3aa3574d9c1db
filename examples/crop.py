"""A logistic child of a hidden Gaussian gets a closed form once the network is translated."""

import symmotbf as sm


def main():
    bn, evidence = sm.networks.crop(), {"Buy": "false"}
    translated = bn.to_motbf(tolerance=1e-3)
    subsidy, price = (translated.query(name, evidence) for name in ("Subsidy", "Price"))
    print(f"P(subsidy | no sale) = {subsidy['true']:.2f}")
    print(f"The price has mean {price.mean():.1f} in two modes: P(price > 10) = {price.sf(10):.2f}")
    sampled = sm.ForwardSampling(bn, size=100_000, rng=0).query("Price", evidence)
    print(f"By sampling the original network: {sampled.mean():.2f} ± {sampled.standard_error:.2f}")


if __name__ == "__main__":
    main()
