"""Pictures of a fit and of its descent. They need the extra ``gradfit[plot]``."""

try:
    from gradfit.plot._animate import animate
    from gradfit.plot._coefficients import coefficients
    from gradfit.plot._descent import descent
    from gradfit.plot._fit import fit
    from gradfit.plot._loss import loss
    from gradfit.plot._path import path
    from gradfit.plot._residuals import diagnostics, residuals
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'gradfit.plot needs matplotlib: pip install "gradfit[plot]"', name=error.name
    ) from error

__all__ = ["animate", "coefficients", "descent", "diagnostics", "fit", "loss", "path", "residuals"]
