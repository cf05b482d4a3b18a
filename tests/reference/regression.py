import numpy as np
from scipy.special import expit


def logistic(design, successes, trials=1.0, precision=0.0):
    """Damped Newton. Returns the penalised log likelihood, the mode and the curvature."""
    precision = np.broadcast_to(precision, design.shape[1])

    def objective(beta):
        eta = design @ beta
        return successes @ eta - np.sum(trials * np.logaddexp(0, eta)) - precision @ beta**2 / 2

    beta = np.zeros(design.shape[1])
    for _ in range(200):
        risk = expit(design @ beta)
        curvature = design.T * (trials * risk * (1 - risk)) @ design + np.diag(precision)
        gradient = design.T @ (successes - trials * risk) - precision * beta
        step = np.linalg.lstsq(curvature, gradient, rcond=1e-13)[0]
        if gradient @ step < 1e-10:
            break
        while objective(beta + step) < objective(beta) - 1e-9:
            step /= 2
        beta = beta + step
    return objective(beta), beta, curvature


def cox(design, times, events, precision=0.0):
    """Breslow's ties, a risk set at a time. Returns as `logistic` does."""
    precision, beta = np.broadcast_to(precision, design.shape[1]), np.zeros(design.shape[1])
    at_risk = times[None, :] >= times[events == 1, None]
    for _ in range(50):
        hazards = at_risk * np.exp(design @ beta)
        shares = hazards / hazards.sum(1, keepdims=True)
        means = shares @ design
        curvature = design.T * shares.sum(0) @ design - means.T @ means + np.diag(precision)
        step = np.linalg.solve(curvature, events @ design - means.sum(0) - precision * beta)
        if np.abs(step).max(initial=0) < 1e-9:
            break
        beta = beta + step.clip(-1, 1)
    return events @ design @ beta - np.log(hazards.sum(1)).sum() - precision @ beta**2 / 2, beta, curvature
