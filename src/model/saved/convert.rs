//! Between the frozen header and the model's own settings and schema.

use ndarray::Array2;

use super::header;
use crate::data::{Columns, Label};
use crate::descent::StopReason;
use crate::model::Schema;
use crate::settings::{Init, Loss, Missing, Settings, Solver, Tolerance};

/// Conversions both ways for enums whose variants have the same names and contents.
macro_rules! twins {
    ($($name:ident { $($variant:ident $(($value:ident))?),* })*) => {$(
        impl From<$name> for header::$name {
            fn from(live: $name) -> Self {
                match live { $($name::$variant $(($value))? => Self::$variant $(($value))?),* }
            }
        }

        impl From<header::$name> for $name {
            fn from(saved: header::$name) -> Self {
                match saved { $(header::$name::$variant $(($value))? => Self::$variant $(($value))?),* }
            }
        }
    )*};
}

twins! {
    Solver { Auto, Gd, Momentum, Sgd }
    Tolerance { Auto, Off, Given(tol) }
    Loss { Squared, Huber }
    Missing { Raise, Drop }
    StopReason { Converged, MaxIter, Patience }
    Label { Name(name), Number(number) }
}

impl From<&Settings> for header::Settings {
    fn from(live: &Settings) -> Self {
        Self {
            solver: live.solver.into(),
            learning_rate: live.learning_rate,
            max_iter: live.max_iter,
            tol: live.tol.into(),
            patience: live.patience,
            init: match &live.init {
                Init::Zeros => header::Init::Zeros,
                Init::Random => header::Init::Random,
                Init::Constant(value) => header::Init::Constant(*value),
                Init::Given { coef, intercept } => header::Init::Given {
                    coef: coef.iter().copied().collect(),
                    intercept: intercept.to_vec(),
                },
            },
            batch_size: live.batch_size,
            random_state: live.random_state,
            fit_intercept: live.fit_intercept,
            alpha: live.alpha.to_vec(),
            l1_ratio: live.l1_ratio,
            positive: live.positive,
            loss: live.loss.into(),
            missing: live.missing.into(),
            n_jobs: live.n_jobs,
        }
    }
}

impl header::Settings {
    /// A start's coefficients are saved flat, so they get their shape from the number of features.
    pub fn revive(self, features: Option<usize>) -> Settings {
        let init = match self.init {
            header::Init::Zeros => Init::Zeros,
            header::Init::Random => Init::Random,
            header::Init::Constant(value) => Init::Constant(value),
            header::Init::Given { coef, intercept } => {
                let width = features.unwrap_or(coef.len()).max(1);
                let coef =
                    Array2::from_shape_vec((coef.len() / width, width), coef).unwrap_or_default();
                Init::Given { coef, intercept: intercept.into() }
            }
        };
        Settings {
            solver: self.solver.into(),
            learning_rate: self.learning_rate,
            max_iter: self.max_iter,
            tol: self.tol.into(),
            patience: self.patience,
            init,
            batch_size: self.batch_size,
            random_state: self.random_state,
            fit_intercept: self.fit_intercept,
            alpha: self.alpha.into(),
            l1_ratio: self.l1_ratio,
            positive: self.positive,
            loss: self.loss.into(),
            missing: self.missing.into(),
            n_jobs: self.n_jobs,
        }
    }
}

fn each<A, B: From<A>>(values: Option<Vec<A>>) -> Option<Vec<B>> {
    values.map(|values| values.into_iter().map(B::from).collect())
}

impl From<Schema> for header::Schema {
    fn from(Schema { features, targets, flat_target }: Schema) -> Self {
        Self {
            features: features.count,
            targets: targets.count,
            feature_names: each(features.labels),
            target_names: each(targets.labels),
            flat_target,
        }
    }
}

impl From<header::Schema> for Schema {
    fn from(saved: header::Schema) -> Self {
        Self {
            features: Columns { count: saved.features, labels: each(saved.feature_names) },
            targets: Columns { count: saved.targets, labels: each(saved.target_names) },
            flat_target: saved.flat_target,
        }
    }
}
