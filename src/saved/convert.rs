//! Between the frozen header and the model's own settings and schema.

use ndarray::{Array1, Axis};

use super::header;
use crate::descent::StopReason;
use crate::design::{Coding, Kind, Schema};
use crate::kernels::TwoWord;
use crate::settings::{
    Bounds, Choice, Cov, Halflife, Init, Limits, Loss, Missing, Quantiles, Settings, Solver,
    Tolerance,
};
use crate::state::{Ages, Census, Decays};
use crate::table::{Columns, Gaps, Label, Levels, Order};

/// Conversions both ways for enums whose variants have the same names and contents.
macro_rules! twins {
    ($($name:ident { $($variant:ident $(($value:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl From<$name> for header::$name {
            fn from(live: $name) -> Self {
                match live { $(
                    $name::$variant $(($value))? $({ $($field),* })?
                        => Self::$variant $(($value))? $({ $($field),* })?
                ),* }
            }
        }

        impl From<header::$name> for $name {
            fn from(saved: header::$name) -> Self {
                match saved { $(
                    header::$name::$variant $(($value))? $({ $($field),* })?
                        => Self::$variant $(($value))? $({ $($field),* })?
                ),* }
            }
        }
    )*};
}

twins! {
    Solver { Auto, Gd, Momentum, Sgd }
    Tolerance { Auto, Off, Given(tol) }
    Loss { Squared, Huber, Quantile }
    Quantiles { One(own), Listed(all) }
    Halflife { Rows(rows), Days(days) }
    Choice { Lowest, WithinOneError }
    Missing { Raise, Drop, Fill }
    Cov { Classical, Hc1, Hc3, Cluster, Hac, Dk }
    StopReason { Converged, MaxIter, Patience }
    Label { Name(name), Number(number) }
}

impl From<Order> for header::Order {
    fn from(live: Order) -> Self {
        match live {
            Order::Sorted => Self::Sorted,
            Order::Declared(levels) => Self::Declared(levels.to_vec()),
            Order::Abridged { checksum, places } => Self::Abridged { checksum, places },
            Order::Disputed => Self::Disputed,
        }
    }
}

impl From<header::Order> for Order {
    fn from(saved: header::Order) -> Self {
        match saved {
            header::Order::Sorted => Self::Sorted,
            header::Order::Declared(levels) => Self::Declared(levels.into()),
            header::Order::Abridged { checksum, places } => Self::Abridged { checksum, places },
            header::Order::Disputed => Self::Disputed,
        }
    }
}

impl From<Bounds> for header::Bounds {
    fn from(live: Bounds) -> Self {
        match live {
            Bounds::Shared(limits) => Self::Shared(limits.sides()),
            Bounds::Named(all) => {
                Self::Named(all.into_iter().map(|(name, own)| (name, own.sides())).collect())
            }
        }
    }
}

impl From<header::Bounds> for Bounds {
    fn from(saved: header::Bounds) -> Self {
        match saved {
            header::Bounds::Shared(sides) => Self::Shared(Limits::of_sides(sides)),
            header::Bounds::Named(all) => Self::Named(
                all.into_iter().map(|(name, own)| (name, Limits::of_sides(own))).collect(),
            ),
        }
    }
}

impl From<&Settings> for header::Settings {
    fn from(live: &Settings) -> Self {
        Self {
            formula: live.formula.clone(),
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
            choice: live.choice.map(Into::into),
            cv: live.cv,
            standardize: live.standardize,
            l1_ratio: live.l1_ratio,
            positive: live.positive,
            bounds: live.bounds.clone().map(Into::into),
            sum_to: live.sum_to,
            loss: live.loss.into(),
            quantiles: Some(live.quantiles.clone().into()),
            missing: live.missing.into(),
            n_jobs: live.n_jobs,
            cov: live.cov.into(),
            lags: live.lags,
            halflife: live.halflife.map(Into::into),
            categorical: each(live.categorical.clone()),
        }
    }
}

impl header::Settings {
    /// A start's coefficients are saved flat, so they get their shape from the schema.
    pub fn revive(self, schema: Option<&Schema>) -> Settings {
        let init = match self.init {
            header::Init::Zeros => Init::Zeros,
            header::Init::Random => Init::Random,
            header::Init::Constant(value) => Init::Constant(value),
            header::Init::Given { coef, intercept } => {
                let coef = Array1::from(coef).insert_axis(Axis(0));
                Init::Given { coef, intercept: intercept.into() }
            }
        };
        let mut settings = Settings {
            formula: self.formula,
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
            choice: self.choice.map(Into::into),
            cv: self.cv,
            standardize: self.standardize,
            l1_ratio: self.l1_ratio,
            positive: self.positive,
            bounds: self.bounds.map(Into::into),
            sum_to: self.sum_to,
            loss: self.loss.into(),
            quantiles: self.quantiles.map(Into::into).unwrap_or_default(),
            missing: self.missing.into(),
            n_jobs: self.n_jobs,
            cov: self.cov.into(),
            lags: self.lags,
            halflife: self.halflife.map(Into::into),
            categorical: each(self.categorical),
        };
        let shape =
            schema.map(|schema| (schema.targets.count, Coding::new(schema, &settings).width()));
        if let (Init::Given { coef, .. }, Some(shape)) = (&mut settings.init, shape)
            && let Ok(by_target) = coef.to_shape(shape)
        {
            *coef = by_target.into_owned();
        }
        settings
    }
}

fn each<A, B: From<A>>(values: Vec<A>) -> Vec<B> {
    values.into_iter().map(B::from).collect()
}

impl From<Kind> for header::Kind {
    fn from(live: Kind) -> Self {
        match live {
            Kind::Number => Self::Number,
            Kind::Date => Self::Date,
            Kind::Duration => Self::Duration,
            Kind::Category(levels) => Self::Category {
                levels: levels.names().to_vec(),
                order: levels.order.abridged(levels.names()).into(),
                are_numbers: levels.are_numbers,
                has_numbers: levels.has_numbers,
                is_text: levels.is_text,
                has_flags: levels.has_flags,
                are_exact: !levels.are_rounded,
            },
        }
    }
}

impl From<header::Kind> for Kind {
    fn from(saved: header::Kind) -> Self {
        match saved {
            header::Kind::Number => Self::Number,
            header::Kind::Date => Self::Date,
            header::Kind::Duration => Self::Duration,
            header::Kind::Category {
                levels,
                order,
                are_numbers,
                has_numbers,
                is_text,
                has_flags,
                are_exact,
            } => {
                let mut levels = Levels::new(levels, order.into(), are_numbers, is_text);
                levels.has_numbers = has_numbers;
                levels.has_flags = has_flags;
                levels.are_rounded = !are_exact;
                Self::Category(levels.into())
            }
        }
    }
}

impl From<Schema> for header::Schema {
    fn from(Schema { features, kinds, zones, targets, flat_target, transform }: Schema) -> Self {
        Self {
            features: features.count,
            targets: targets.count,
            feature_names: features.labels.map(each),
            target_names: targets.labels.map(each),
            kinds: each(kinds),
            zones,
            flat_target,
            transform: transform.map(|own| super::transform::write(&own).into()),
        }
    }
}

impl From<header::Schema> for Schema {
    fn from(saved: header::Schema) -> Self {
        Self {
            features: Columns { count: saved.features, labels: saved.feature_names.map(each) },
            targets: Columns { count: saved.targets, labels: saved.target_names.map(each) },
            kinds: each(saved.kinds),
            zones: saved.zones.into_iter().take(saved.features).collect(),
            flat_target: saved.flat_target,
            transform: None,
        }
    }
}

impl From<Census> for header::Census {
    fn from(live: Census) -> Self {
        let Census { dropped, log_weights, has_idle_groups, traced, gaps } = live;
        Self { dropped, log_weights, has_idle_groups, traced, gaps: gaps.0 }
    }
}

impl From<header::Census> for Census {
    fn from(saved: header::Census) -> Self {
        let header::Census { dropped, log_weights, has_idle_groups, traced, gaps } = saved;
        Self { dropped, log_weights, has_idle_groups, traced, gaps: Gaps(gaps) }
    }
}

impl From<Ages> for header::Ages {
    fn from(Ages { decays, newest, log_scales, is_weighted, has_dates }: Ages) -> Self {
        Self {
            decays: decays.total,
            squared_decays: decays.squares,
            newest: [newest.hi, newest.lo],
            log_scales,
            dated: has_dates,
            weighted: is_weighted,
        }
    }
}

impl From<header::Ages> for Ages {
    fn from(saved: header::Ages) -> Self {
        let [hi, lo] = saved.newest;
        Self {
            decays: Decays { total: saved.decays, squares: saved.squared_decays },
            newest: TwoWord { hi, lo },
            log_scales: saved.log_scales,
            has_dates: saved.dated,
            is_weighted: saved.weighted,
        }
    }
}
