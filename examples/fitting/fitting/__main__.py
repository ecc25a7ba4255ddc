"""Fits a string to the motion of a hidden one, and plots the loss in fitting.png."""

import numpy as np
from matplotlib.figure import Figure

import spvbuild as spv
from fitting import KNOTS, fit, simulate

x = np.linspace(0, 1, KNOTS)
hidden = np.append(1 + 0.45 * np.sin(7 * x), 0.6)
found, losses = fit(simulate(spv.to_device(hidden.astype(np.float32))), iterations=150)
print(f"the loss fell from {losses[0]:.1e} to {losses[-1]:.1e}")
print(f"the damping is {hidden[-1]:.3f}, and the fit gives {found[-1]:.3f}")

figure = Figure((9, 3.2), layout="constrained")
left, right = figure.subplots(1, 2)
left.semilogy(losses)
left.set(xlabel="Iteration", ylabel="Mean squared error")
right.plot(x, np.ones(KNOTS), ":", color="grey", label="Start")
right.plot(x, hidden[:-1], color="black", label="Hidden")
right.plot(x, found[:-1], "o", label="Fitted")
right.set(xlabel="Position on the string", ylabel="Stiffness")
right.legend()
figure.savefig("fitting.png")
