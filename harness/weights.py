"""The converted weights of a setting."""

from safetensors.torch import load_file


def weights_file(setting):
    # A machine with PyTorch alone lacks the libraries that this module needs.
    from factory.inputs.study.model_files import converted_file, locate

    return converted_file(locate(setting.files()))


def weights_of(setting):
    return load_file(weights_file(setting))
