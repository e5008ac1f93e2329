"""Pictures of a fit and of its descent. They need the extra ``gradfit[plot]``."""

try:
    from gradfit.plot._coefficients import coefficients
    from gradfit.plot._rows import diagnostics, fit, residuals
    from gradfit.plot._steps import descent, loss, path
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'gradfit.plot needs matplotlib: pip install "gradfit[plot]"', name=error.name
    ) from error

__all__ = ["coefficients", "descent", "diagnostics", "fit", "loss", "path", "residuals"]
