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


def cox(design, times, events, precision=0.0, strata=None, entries=None, efron=True, offsets=0.0):
    """An event at a time, each with its own row of who is at risk. Returns as `logistic` does."""
    precision, beta = np.broadcast_to(precision, design.shape[1]), np.zeros(design.shape[1])
    strata = np.zeros(len(times)) if strata is None else strata
    at_risk = []
    for i in np.flatnonzero(events):
        row = (strata == strata[i]) & (times >= times[i]) & (True if entries is None else entries < times[i])
        tied = row & (times == times[i]) & (events == 1)
        at_risk.append(row - efron * tied * tied[:i].sum() / tied.sum())
    for _ in range(50):
        hazards = np.array(at_risk) * np.exp(eta := design @ beta + offsets)
        shares = hazards / hazards.sum(1, keepdims=True)
        means = shares @ design
        curvature = design.T * shares.sum(0) @ design - means.T @ means + np.diag(precision)
        step = np.linalg.solve(curvature, events @ design - means.sum(0) - precision * beta)
        if np.abs(step).max(initial=0) < 1e-9:
            break
        beta = beta + step.clip(-1, 1)
    return events @ eta - np.log(hazards.sum(1)).sum() - precision @ beta**2 / 2, beta, curvature
