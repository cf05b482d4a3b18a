"""What the stored options of earlier releases meant."""

from collections.abc import Mapping
from typing import Any

from gwasel.options.events import suggests_censoring

_BINARY_SCALES = [0.1, 0.2, 0.4, 0.8, 1.6, 3.2]
_SCALES = (_BINARY_SCALES, [0.025, 0.05, *_BINARY_SCALES])  # the default --prior-sd up to 0.3.0

# Options that came after 0.3.0, with the values that give its models.
_ALL: dict[str, Any] = {
    "x_sex": False,
    "input_missing_phenotype": ["-9"],
    "polygenic": "none",
    "transform": "none",
}
_SUPPLIED = {"synergy-scan": _ALL, "bmu": _ALL, "ibmu": _ALL | {"annot_prior": "normal"}}


def lacked(command: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    supplied = _SUPPLIED.get(str(command), {})
    if parameters.get("event_name"):  # up to 0.5.1, ties were Breslow's
        supplied = supplied | {"ties": "breslow"}
    if command == "coloc":  # at first, H3 took no account of LD
        supplied = {"ld_enrichment": 1.0}
    return {name: value for name, value in supplied.items() if name not in parameters}


def completed(command: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Stored options, with those that their release lacked."""
    missing = lacked(command, parameters)
    if "ties" in missing and suggests_censoring(name := str(parameters["event_name"])):
        return missing | dict(parameters) | {"event_name": f"{name}=1"}  # 1 was an event under any name
    return missing | dict(parameters)


def decided_by_data(parameters: Mapping[str, Any]) -> list[str]:
    """The options that a run up to 0.3.0 probably resolved for itself. It did not say."""
    guesses = {
        "prior_sd": parameters.get("prior_sd") in _SCALES,
        "sampler": parameters.get("sampler") in ("enumerate", "informed"),
    }
    return [name for name, is_likely in guesses.items() if is_likely]


def former_defaults(command: Any, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The stored options of a run up to 0.3.0 that the same command line would now resolve otherwise."""
    return _SUPPLIED.get(str(command), {}) | {name: parameters[name] for name in decided_by_data(parameters)}
