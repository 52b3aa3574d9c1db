"""Exact inference in a conditional Gaussian network, checked by Gibbs sampling."""

import symmotbf as sm


def main():
    bn = sm.networks.incinerator()
    evidence = {"W": "industrial", "C": -0.9, "L": 1.1}
    print(f"P(filter defect | {evidence}) = {bn.query('F', evidence)['defect']:.4f}")
    metal = bn.query("Mout", evidence)
    print(f"Emitted metal has mean {metal.mean():.4f}, deviation {metal.std():.4f} and density")
    print(metal)
    sampled = sm.GibbsSampling(bn, size=5000, rng=0).query("Mout", evidence)
    print(f"By sampling: {sampled.mean():.3f} ± {sampled.standard_error:.3f}")
    print(f"R-hat {sampled.r_hat:.3f}, effective size {sampled.effective_size:.0f}")


if __name__ == "__main__":
    main()
