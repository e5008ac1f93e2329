//! What to tell the user of an answer, with the remedy that suits the settings.

use super::answer::Fit;
use super::findings::FactoredSystem;
use super::learned::Learned;
use super::plan::Plan;
use crate::descent::StopReason;
use crate::design::Coding;
use crate::settings::{Settings, Solver, Tolerance};
use crate::state::Kept;
use crate::table::{Label, listing};
use crate::warning::Warning;

/// With more dependent columns than these, a list of the ones to drop would help nobody.
const MOST_REDUNDANT: usize = 256;

/// `rank` is that of X, if some coefficients are not identified and it is known.
pub fn shortcomings(
    settings: &Settings,
    learned: &Learned,
    fit: &Fit,
    rank: Option<usize>,
) -> Vec<Warning> {
    let schema = &learned.schema;
    let mut warnings = Vec::new();
    if !fit.leaks.is_empty() {
        let features = schema.feature_names();
        let names = listing(fit.leaks.iter().map(|&j| Label::Name(features[j].clone())));
        warnings.push(Warning::TargetAmongFeatures { names });
    }
    for (j, variants) in schema.categories().map(|(j, levels)| (j, levels.variants())) {
        if !variants.is_empty() {
            let column = schema.feature_label(j).to_string();
            let groups = listing(variants.iter().map(|group| format!("{group:?}")));
            warnings.push(Warning::LevelVariants { column, groups });
        }
    }
    warnings.extend(rank.and_then(|rank| of_rank(settings, learned, fit, rank)));
    if fit.spare_levels > 0 {
        let eliminated = Plan::new(settings, schema).roles.eliminated;
        let labels = |categories: &[usize]| {
            listing(categories.iter().map(|&own| schema.category_label(own)))
        };
        let nested = fit.sets.iter().filter(|sets| sets.is_nested()).map(|sets| sets.categories[1]);
        let mut coarser: Vec<_> = nested.filter(|own| eliminated.contains(own)).collect();
        coarser.sort_unstable();
        coarser.dedup();
        let remedy = match labels(&coarser) {
            names if names.is_empty() => names,
            names => format!(" Drop {names}, which only groups the levels of another."),
        };
        warnings.push(Warning::Disconnected {
            count: fit.spare_levels,
            names: labels(&eliminated),
            remedy,
        });
    }
    if let Some(count @ 1..) = fit.path.as_ref().map(|path| path.unconverged) {
        warnings.push(Warning::PathConvergence { count });
    }
    if fit.fell_short {
        warnings.push(Warning::Convergence {
            rule: fit.stop_reason.name(),
            steps: fit.losses.len() - 1,
            distance: fit.describe_distance(),
            tol: fit.tol,
            remedy: convergence_remedy(settings, fit),
        });
    }
    warnings
}

fn of_rank(settings: &Settings, learned: &Learned, fit: &Fit, rank: usize) -> Option<Warning> {
    let coding = Coding::new(&learned.schema, settings);
    // The intercept makes a model matrix's own column of ones idle. That is no fault of the data.
    let state = learned.kept.as_ref().and_then(Kept::ready).filter(|_| settings.fit_intercept);
    let mut places = fit.unidentified.iter().copied();
    let ones = state.and_then(|state| places.find(|&place| coding.is_ones(place, state)));
    let places: Vec<_> =
        fit.unidentified.iter().copied().filter(|&own| Some(own) != ones).collect();
    if places.is_empty() {
        return None;
    }
    let mut redundant = learned.system.get().map(|own| redundant(own, &coding)).unwrap_or_default();
    redundant.retain(|&feature| Some(coding.place_of(feature)) != ones);
    let features = learned.schema.feature_names();
    let columns = match listing(redundant.into_iter().map(|j| Label::Name(features[j].clone()))) {
        names if names.is_empty() => "the redundant columns".into(),
        names => names,
    };
    let remedy = if Plan::new(settings, &learned.schema).roles.eliminated.is_empty() {
        rank_remedy(settings, &columns)
    } else {
        format!(
            ". The levels' effects absorb a column that never varies within a level. Drop {columns}"
        )
    };
    let names = listing(coding.describe(&places).concat());
    Some(Warning::Rank { rank, features: coding.width(), names, remedy })
}

/// The features that the others make up for. A category is kept before a number, the larger first,
/// and otherwise the later column goes, as in R.
fn redundant(
    FactoredSystem { reduction, factored }: &FactoredSystem,
    coding: &Coding,
) -> Vec<usize> {
    let dependence = &factored.factor.dependence;
    let layout = &reduction.roles.layout;
    if dependence.relations.len() > MOST_REDUNDANT
        || factored.gram.residual_df(dependence.rank()) == 0
    {
        return Vec::new();
    }
    let levels = |place: usize| {
        layout.category_at(place).map_or(0, |own| layout.categories[own].levels.len())
    };
    let turn = |j: usize| (std::cmp::Reverse(levels(reduction.kept[j])), j);
    let places: Vec<_> =
        dependence.redundant(turn).into_iter().map(|j| reduction.kept[j]).collect();
    let runs = places.chunk_by(|&a, &b| coding.term(a).feature == coding.term(b).feature);
    let is_whole = |run: &&[usize]| {
        layout.category_at(run[0]).is_none_or(|own| layout.categories[own].coefs.len() == run.len())
    };
    runs.filter(is_whole).map(|run| coding.term(run[0]).feature).collect()
}

fn rank_remedy(settings: &Settings, columns: &str) -> String {
    match (settings.is_penalised(), settings.l1_ratio < 1.0) {
        (false, true) if settings.positive || settings.learning_rate.is_some() => {
            format!(". Drop {columns}, add rows or set alpha")
        }
        (false, true) => {
            format!(": by default, those of least norm. Drop {columns}, add rows or set alpha")
        }
        (false, false) => {
            format!(". Drop {columns}, add rows, or set alpha with an l1_ratio below 1")
        }
        (true, true) => format!(". Drop {columns}, or give them a larger alpha"),
        (true, false) => {
            format!(". A lasso doesn't choose among them: drop {columns}, or set l1_ratio below 1")
        }
    }
}

fn convergence_remedy(settings: &Settings, fit: &Fit) -> String {
    let rule = fit.stop_reason.name();
    let is_capped = fit.stop_reason == StopReason::Patience || settings.max_iter.is_some();
    match settings.method() {
        Solver::Sgd if settings.learning_rate.is_some() => {
            "At a fixed rate SGD hovers near the optimum: set learning_rate=\"auto\" to arrive, or tol=None to accept that".into()
        }
        Solver::Auto if matches!(settings.tol, Tolerance::Given(_)) => format!("Raise {rule}, or leave tol at \"auto\""),
        Solver::Auto if is_capped => format!("Raise {rule}, or leave it at None"),
        Solver::Auto => "Raise max_iter, or add a ridge penalty with alpha".into(),
        _ => format!("Raise {rule}, or leave solver and learning_rate at \"auto\""),
    }
}
