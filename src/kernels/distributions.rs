//! Tail probabilities of the t, F and χ² distributions. Each is NaN without degrees of freedom.

use statrs::function::beta::checked_beta_reg;
use statrs::function::erf::{erfc, erfc_inv};
use statrs::function::gamma::checked_gamma_ur;

/// P(F > f). Taken from the tail's own side, so that tiny probabilities keep their digits.
pub fn f_tail(f: f64, df_model: f64, df_resid: f64) -> f64 {
    let unexplained = df_resid / (df_resid + df_model * f);
    let explained = df_model * f / (df_resid + df_model * f);
    // Near 1, `unexplained` has rounded away the digits that matter.
    let tail = if f < 1.0 {
        checked_beta_reg(df_model / 2.0, df_resid / 2.0, explained).map(|below| 1.0 - below)
    } else {
        checked_beta_reg(df_resid / 2.0, df_model / 2.0, unexplained)
    };
    tail.unwrap_or(f64::NAN)
}

/// P(χ² > statistic).
pub fn chi_squared_tail(statistic: f64, df: f64) -> f64 {
    checked_gamma_ur(df / 2.0, (statistic / 2.0).clamp(f64::MIN_POSITIVE, f64::MAX))
        .unwrap_or(f64::NAN)
}

/// The z for which P(Z ≤ z) is this share.
pub fn normal_quantile(share: f64) -> f64 {
    -std::f64::consts::SQRT_2 * erfc_inv(2.0 * share)
}

/// P(|T| > t).
pub fn two_sided_p(t: f64, df: f64) -> f64 {
    /// Beyond this the beta function loses digits, and Hill's (1970) normal form is off by only 1/df².
    const MOST_DF_FOR_BETA: f64 = 1e6;
    if df > MOST_DF_FOR_BETA {
        return erfc(((df - 0.5) * (t * t / df).ln_1p() / 2.0).sqrt());
    }
    f_tail(t * t, 1.0, df)
}

/// The t for which P(|T| ≤ t) is `coverage`.
pub fn critical_t(coverage: f64, df: f64) -> f64 {
    /// Above any answer: on one degree of freedom, the last coverage below 1 has 6e15.
    const BEYOND_ALL: f64 = 1e20;
    // Positive floats order as their bits do, so this bisection ends on the last digit.
    let mut low = 0;
    let mut high = BEYOND_ALL.to_bits();
    while high - low > 1 {
        let middle = low.midpoint(high);
        if two_sided_p(f64::from_bits(middle), df) > 1.0 - coverage {
            low = middle;
        } else {
            high = middle;
        }
    }
    if df > 0.0 { f64::from_bits(high) } else { f64::NAN }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_degree_of_freedom_is_the_cauchy_distribution() {
        let quantile = (0.475 * std::f64::consts::PI).tan();
        assert!((critical_t(0.95, 1.0) / quantile - 1.0).abs() < 1e-13);
        assert!((two_sided_p(1e40, 1.0) * 1e40 / std::f64::consts::FRAC_2_PI - 1.0).abs() < 1e-12);
    }
}
