//! Chooses between the state and the rows, and says which categories to eliminate.

use std::ops::RangeInclusive;

use crate::design::{Coding, Schema};
use crate::error::{Error, Result};
use crate::settings::{Cov, Loss, Settings, Solver};
use crate::solve::Roles;
use crate::state::State;
use crate::table::{Rows, Storage, listing};

/// The most columns in the equations of a state. Their moments then take 34 MB.
pub const MOST_COLUMNS: usize = 2048;
/// Without a formula, a category with more levels is taken for effects.
pub const MOST_SHOWN_LEVELS: usize = 20;
/// A category with more levels is eliminated: as columns, they would cost their number cubed.
const MOST_KEPT_LEVELS: usize = 100;
/// Each kept level needs a sum for every eliminated one, so beside many, fewer are kept.
const MOST_KEPT_SUMS: usize = 1 << 21;
/// So many sums by level take 1 GB. A ridge with more is better solved from the rows, and printed
/// levels that would need more lose their errors.
const MOST_SUMS: usize = 1 << 26;
/// With fewer columns the moments are as quick as a short table's rows, and with more its factor
/// takes seconds.
const SHORT_COLUMNS: RangeInclusive<usize> = 25..=2 * MOST_COLUMNS;

/// Float64 can't tell a link that is this many times lighter than some row from no link at all.
const MOST_UNEVENNESS: f64 = 1e7;

pub struct Plan {
    pub method: Method,
    pub roles: Roles,
    /// Whether the eliminated levels get errors, and a share in the answer of least norm.
    pub lists_levels: bool,
    /// Whether every level could be a column.
    is_narrow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// One pass makes the state, and the descent runs on that.
    OnState,
    /// Every step reads the rows.
    OnRows,
}

impl Plan {
    pub fn new(settings: &Settings, schema: &Schema) -> Self {
        let layout = Coding::new(schema, settings).layout();
        let mut roles =
            Roles { layout, eliminated: Vec::new(), fit_intercept: settings.fit_intercept };
        let numbers = schema.features.count - roles.layout.categories.len();
        let is_narrow = numbers + roles.layout.levels() <= MOST_COLUMNS;
        let lists_levels = is_narrow && !are_large_only_effects(schema);
        if settings.method() == Solver::Auto && !roles.layout.categories.is_empty() {
            roles.eliminated = eliminated(settings, schema, &roles, lists_levels);
        }
        if settings.loss == Loss::Quantile {
            // Its steps' weights are too uneven to eliminate several.
            roles.eliminated = largest_eliminated(&roles);
        }
        let sums = roles.layout.levels() * (kept_width(&roles) + schema.targets.count);
        let is_affordable = !settings.is_penalised() || sums <= MOST_SUMS;
        let fits = !roles.eliminated.is_empty() && kept_width(&roles) <= MOST_COLUMNS;
        if is_narrow || (fits && is_affordable) {
            return Self { method: Method::OnState, roles, lists_levels, is_narrow };
        }
        roles.eliminated.clear();
        Self { method: Method::OnRows, roles, lists_levels, is_narrow }
    }

    /// That of the exact optimum, which errors describe whichever solver the settings name.
    pub fn for_errors(settings: &Settings, schema: &Schema) -> Self {
        Self::new(&settings.descending_as(&Settings::default()), schema)
    }

    /// The roles by which to judge a state's accuracy: any instruments count as columns too.
    pub fn roles_to_gather(&self, schema: &Schema) -> Roles {
        let mut roles = self.roles.clone();
        roles.layout.width += schema.expansion().map_or(0, |own| own.instruments);
        roles
    }

    /// The roles, now that the weights are known. If those are too uneven to eliminate several
    /// categories, few enough levels become columns, whose factor has two words.
    pub fn roles_for(&self, state: &State) -> Roles {
        let mut roles = self.roles.clone();
        if self.is_narrow && roles.eliminated.len() > 1 && state.unevenness() > MOST_UNEVENNESS {
            roles.eliminated.clear();
        }
        roles
    }

    /// Whether to try the smaller side of a table with few rows for its columns, before the method.
    pub fn is_short(&self, settings: &Settings, rows: &Rows) -> bool {
        let columns = rows.features();
        let has_kinks =
            settings.is_constrained() || (settings.is_penalised() && settings.l1_ratio > 0.0);
        // Wider tables with fewer rows, kinks or zeros have steps that suit them better.
        let suits_wide =
            rows.len() > MOST_COLUMNS && matches!(rows.x.storage, Storage::Dense(_)) && !has_kinks;
        SHORT_COLUMNS.contains(&columns)
            && rows.len().max(rows.columns()) <= 2 * columns
            && (self.method == Method::OnState || suits_wide)
            && settings.method() == Solver::Auto
            && settings.loss == Loss::Squared
            && rows.x.encoding.is_none()
            && settings.alpha.iter().all(|&alpha| (alpha > 0.0) == settings.is_penalised())
    }

    /// Refuses `what`, which needs the state, where the method keeps none.
    pub fn require_state(&self, what: &'static str, remedy: &str, schema: &Schema) -> Result<()> {
        if self.method == Method::OnState {
            return Ok(());
        }
        let numbers = schema.features.count - self.roles.layout.categories.len();
        let counts = schema.categories().map(|(j, levels)| {
            format!("{} has {} levels", schema.feature_label(j), levels.names().len())
        });
        let reason = if numbers > MOST_COLUMNS {
            format!(
                "X has {numbers} columns of numbers, and it takes at most {MOST_COLUMNS}; use fewer{remedy}"
            )
        } else {
            format!(
                "X's {}, which makes {} columns. Above {MOST_COLUMNS}, it needs solver and learning_rate \
                 left at \"auto\", and no L1 penalty on the levels; change those{remedy}",
                listing(counts),
                numbers + self.roles.layout.levels(),
            )
        };
        Err(Error::unavailable(what, reason))
    }
}

/// One category's block is diagonal, and so takes weights that are uneven to any degree.
fn largest_eliminated(roles: &Roles) -> Vec<usize> {
    let size = |&category: &usize| roles.layout.categories[category].levels.len();
    roles.eliminated.iter().copied().max_by_key(size).into_iter().collect()
}

/// For the steps of Huber's loss, once their weights have proved too uneven to eliminate several categories.
/// Those steps are many, so few levels may become columns.
pub fn eliminated_under_uneven_weights(roles: &Roles) -> Result<Vec<usize>> {
    let alone = Roles { eliminated: largest_eliminated(roles), ..roles.clone() };
    let levels = kept_width(&alone) - kept_width(roles);
    if levels <= MOST_KEPT_LEVELS {
        return Ok(alone.eliminated);
    }
    let median = if kept_width(&alone) <= MOST_COLUMNS { ", or use loss=\"quantile\"" } else { "" };
    let reason = format!(
        "its scale is next to 0 beside some residuals, as where most levels have one row. It then takes at most \
         {MOST_KEPT_LEVELS} levels outside the largest category, and X has {levels}. Keep only that category{median}"
    );
    Err(Error::unavailable("loss=\"huber\"", reason))
}

fn kept_width(roles: &Roles) -> usize {
    let coefs = |&category: &usize| roles.layout.categories[category].coefs.len();
    roles.layout.width - roles.eliminated.iter().map(coefs).sum::<usize>()
}

/// Whether the effects are large together, and no category whose levels' errors were asked for is.
fn are_large_only_effects(schema: &Schema) -> bool {
    let counts = |are_effects: bool| {
        let own = schema.categories().filter(move |&(j, _)| schema.is_effect(j) == are_effects);
        own.map(|(_, levels)| levels.count())
    };
    // Beside eliminated effects, a thin level that one cluster decides might keep its error.
    let must_go = counts(true).any(|count| count > MOST_KEPT_LEVELS);
    let most_others = if must_go { MOST_KEPT_LEVELS } else { MOST_SHOWN_LEVELS };
    counts(true).sum::<usize>() > MOST_KEPT_LEVELS
        && counts(false).all(|count| count <= most_others)
}

/// Whether categories that are each small would together slow robust errors, which cost the cube of the columns.
fn are_crowded(settings: &Settings, roles: &Roles) -> bool {
    let counts = roles.layout.categories.iter().map(|own| own.levels.len());
    // Among more eliminated categories, a level that one cluster decides might keep its error.
    let is_safe = settings.cov == Cov::Hc1 || counts.len() <= 2;
    is_safe
        && settings.needs_error_pass()
        && settings.loss == Loss::Squared
        && counts.filter(|&count| count > MOST_SHOWN_LEVELS).sum::<usize>() > MOST_KEPT_LEVELS
}

/// For each category, the most levels with which it is kept. Beside a large one, each costs a solve.
fn most_kept_levels(
    settings: &Settings,
    schema: &Schema,
    roles: &Roles,
    lists_levels: bool,
) -> Vec<usize> {
    let placements = &roles.layout.categories;
    if lists_levels {
        // Listed levels lose no error by going too.
        let has_large = placements.iter().any(|own| own.levels.len() > MOST_KEPT_LEVELS);
        // These errors cost every row the square of the columns, dummies or not.
        let is_dear = matches!(settings.cov, Cov::Hc3 | Cov::Hac);
        let keeps_few = has_large || is_dear || are_crowded(settings, roles);
        let most = if keeps_few { MOST_SHOWN_LEVELS } else { MOST_KEPT_LEVELS };
        return vec![most; placements.len()];
    }
    let width = schema.features.count - placements.len() + roles.layout.levels();
    let mut most = (MOST_KEPT_SUMS / width).clamp(MOST_SHOWN_LEVELS, MOST_KEPT_LEVELS);
    // Beside effects, every other level is printed with its error.
    if settings.bars_errors().is_none() && schema.categories().any(|(j, _)| schema.is_effect(j)) {
        most = most.max(MOST_SUMS / width).min(MOST_COLUMNS / 2);
    }
    schema.categories().map(|(j, _)| if schema.is_effect(j) { 0 } else { most }).collect()
}

/// The large categories whose levels have no kink, or all such if the rest would be too wide.
fn eliminated(
    settings: &Settings,
    schema: &Schema,
    roles: &Roles,
    lists_levels: bool,
) -> Vec<usize> {
    let placements = &roles.layout.categories;
    let alphas: Vec<_> =
        schema.categories().map(|(j, _)| settings.alpha_of(schema.term_of(j))).collect();
    let smooth = (0..alphas.len()).filter(|&own| alphas[own] == 0.0 || settings.l1_ratio == 0.0);
    let most = most_kept_levels(settings, schema, roles, lists_levels);
    let is_large = |&own: &usize| placements[own].levels.len() > most[own];
    let spans_constant = smooth.clone().any(|own| is_large(&own) && alphas[own] == 0.0);
    // Without an intercept, the category that has no baseline takes the effects' constant.
    let takes_constant = |own: usize| alphas[own] == 0.0 && !placements[own].has_baseline();
    let large =
        smooth.clone().filter(|own| is_large(own) || (spans_constant && takes_constant(*own)));
    let trial = Roles { eliminated: large.collect(), ..roles.clone() };
    if kept_width(&trial) <= MOST_COLUMNS { trial.eliminated } else { smooth.collect() }
}

/// Whether a fit with instruments and eliminated levels first tries sums in float64. With few rows to a
/// coefficient, a trial that fails would cost far more than two words do.
pub fn stages_try_float64(rows: usize, width: usize) -> bool {
    const FEWEST_ROWS_PER_COEFFICIENT: usize = 4;
    rows >= FEWEST_ROWS_PER_COEFFICIENT * width
}
