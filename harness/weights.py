"""The converted weights of a setting."""

from safetensors.torch import load_file


def weights_file(setting):
    from factory.inputs.model_files import converted_file, locate  # a machine with PyTorch alone lacks its libraries

    return converted_file(locate(setting.files()))


def weights_of(setting):
    return load_file(weights_file(setting))
