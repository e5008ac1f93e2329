//! What the user should know of a result that was given all the same.

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Warning {
    #[error(
        "{argument} has {}, so the columns are paired by position, as {names}. Give columns with \
         names both times, or neither time.",
        if *.is_given {
            "feature names, but the model was fitted without any"
        } else {
            "no feature names, but the model was fitted with them"
        }
    )]
    OneSidedNames { argument: &'static str, is_given: bool, names: String },

    #[error(
        "{culprits}, so missing=\"drop\" left out {dropped} of the {} rows and kept only {kept}. To keep \
         more, fill in the gaps, or leave out a feature that has them.",
        .dropped.saturating_add(*.kept)
    )]
    MostRowsDropped { culprits: String, dropped: u64, kept: u64 },

    #[error(
        "y is also among X's columns, as {names}, so the model explains y by itself. Drop it from X, \
         or pass its name as y."
    )]
    TargetAmongFeatures { names: String },

    #[error(
        "X has rank {rank} but {features} column(s). These are constant or linearly dependent: \
         {names}. Their coefficients are one of many that fit equally well{remedy}."
    )]
    Rank { rank: usize, features: usize, names: String, remedy: String },

    #[error(
        "The levels of {names} fall into sets that no row links, or repeat each other, so {count} of \
         their effects are not identified.{among} The other columns' coefficients are exact. A \
         row with levels from two sets has no prediction. {remedy}."
    )]
    Disconnected { count: usize, names: String, among: String, remedy: String },
    #[error(
        "{count} of the {all} {parts} have coefficients that their rows can't identify, which are NaN. The \
         first: {first}. Their rows are too few, or a column is constant or linearly dependent there. A \
         large enough alpha gives those that have rows the answer of a ridge."
    )]
    UnidentifiedFits { count: usize, all: usize, parts: &'static str, first: String },
    #[error(
        "Every fit is NaN: no window has more than {longest} rows that count, and min_rows is {least}. \
         Lower min_rows, or lengthen the window."
    )]
    NoFullWindow { longest: usize, least: usize },

    #[error(
        "{count} of the {all} windows are NaN only because of their dropped rows, or those of weight 0: \
         fewer than min_rows={least} are left. {remedy}."
    )]
    GappyWindows { count: usize, all: usize, least: usize, remedy: String },

    #[error(
        "{count} of the {all} {parts} have no row at a baseline ({baselines}), so what is measured from \
         it is NaN: that category's levels, and the intercept or the levels in its place. The first: \
         {first}. Other coefficients and predictions are not affected. Declare first a level that \
         they all have, as with pd.Categorical, or set alpha."
    )]
    FitsWithoutBaseline {
        count: usize,
        all: usize,
        parts: &'static str,
        first: String,
        baselines: String,
    },

    #[error(
        "In {count} of the {all} {parts} the descent stopped short of the optimum. The first: {first}. \
         Leave solver, learning_rate, max_iter, tol and patience at their defaults, or raise max_iter."
    )]
    UnconvergedFits { count: usize, all: usize, parts: &'static str, first: String },
    #[error(
        "The descent stopped by {setting} after {steps} step(s), {distance} (tol is {tol:e}). {remedy}."
    )]
    Convergence { setting: &'static str, steps: usize, distance: String, tol: f64, remedy: String },

    #[error(
        "For {count} of the path's values of alpha, a descent stopped short of the optimum, so their \
         cross-validated errors may be off. Lower l1_ratio, or drop nearly dependent columns."
    )]
    PathConvergence { count: usize },

    #[error(
        "X's column {column} has levels that differ only in case, outer spaces or type: {groups}. Each gets its \
         own coefficient. If they are one level, clean the column first, as .astype(str).str.strip().str.lower() does \
         in pandas."
    )]
    LevelVariants { column: String, groups: String },

    #[error(
        "R² is not defined for one row, so the score is NaN. Score more rows at once, or use the \
         mean squared error: mse(X, y), or scoring=\"neg_mean_squared_error\" in scikit-learn."
    )]
    OneRowScore,

    #[error(
        "These seem to be the rows that the model was fitted on. Its errors there are smaller than on new \
         rows, so the intervals will be too narrow. Calibrate on rows that were held out of the fit."
    )]
    CalibratedOnTraining,
}
