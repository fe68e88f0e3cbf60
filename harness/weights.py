"""The converted weights of a setting."""

from safetensors.torch import load_file


def weights_file(setting):
    from factory.inputs.study.model_files import (  # a machine with PyTorch alone lacks its libraries
        converted_file,
        locate,
    )

    return converted_file(locate(setting.files()))


def weights_of(setting):
    return load_file(weights_file(setting))
