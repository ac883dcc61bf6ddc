"""Migration of tensor names from version 1 of the weights format to version 2."""

import re

# Pattern at the start of a version 1 state-dict key, and its replacement. The keys of the
# architectures are disjoint, so one table serves all. Dictionary tensors match no pattern.
_VERSION_1_RENAMES = {
    # CapsuleUpscaler
    r"first\.(?=weight)": "head.",
    r"last\.": "tails.",
    # FilmResidualNet
    r"first\.(?=\d)": "first_convolutions.",
    r"second\.": "second_convolutions.",
    r"steer\.": "film_generator.",
    r"wide\.down\.": "downsampled_branch.downsample.",
    r"wide\.up\.": "downsampled_branch.upsample.",
    r"wide\.blocks\.": "downsampled_branch.blocks.",
    # CNNnetSR and NWnetSR
    r"trunk\.merge\.": "trunk.body_convolution.",
    r"layers\.": "regression_layers.",
}


def migrate_version_1_name(tensor_name: str) -> str:
    """Return the version 2 name of a tensor in a version 1 weights file or checkpoint.

    A checkpoint prefixes state-dict keys with "MEMBER/weights/". Its optimiser state is keyed by
    parameter index, which is the same in both versions.
    """
    prefix, separator, state_key = tensor_name.rpartition("/")
    for pattern, replacement in _VERSION_1_RENAMES.items():
        if match := re.match(pattern, state_key):
            return prefix + separator + replacement + state_key[match.end() :]
    return tensor_name
