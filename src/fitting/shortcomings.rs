//! What to tell the user of an answer, with the remedy that suits the settings.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::answer::Fit;
use super::learned::Learned;
use super::redundancy::Redundancy;
use crate::descent::StopReason;
use crate::design::Coding;
use crate::plan::Plan;
use crate::settings::{Loss, Settings, Solver, Tolerance};
use crate::solve::Roles;
use crate::state::Retained;
use crate::table::{IndexSet, Label, Levels, listing};
use crate::warning::Warning;

/// `rank` is that of X, if some coefficients are not identified and it is known.
pub fn shortcomings(learned: &Learned, fit: &Fit, rank: Option<usize>) -> Vec<Warning> {
    let Learned { settings, schema, .. } = learned;
    let mut warnings = Vec::new();
    if !fit.leaks.is_empty() {
        let features = schema.feature_names();
        let names = listing(fit.leaks.iter().map(|&j| Label::Name(features[j].clone())));
        warnings.push(Warning::TargetAmongFeatures { names });
    }
    for (j, _) in schema.inputs().categories() {
        let variants = schema.levels_of_input(j).map(Levels::variants).unwrap_or_default();
        if !variants.is_empty() {
            let column = schema.inputs().feature_label(j).to_string();
            let groups = listing(variants.iter().map(|group| format!("{group:?}")));
            warnings.push(Warning::LevelVariants { column, groups });
        }
    }
    let unlinked = of_links(learned, fit);
    if unlinked.is_none() || !is_only_among_levels(&Coding::new(schema, settings), fit) {
        warnings.extend(rank.and_then(|rank| of_rank(learned, fit, rank)));
    }
    warnings.extend(unlinked);
    if let Some(count @ 1..) = fit.path.as_ref().map(|path| path.unconverged) {
        warnings.push(Warning::PathConvergence { count });
    }
    if fit.fell_short {
        warnings.push(Warning::Convergence {
            setting: fit.stop_reason.name(),
            steps: fit.losses.len() - 1,
            distance: fit.describe_distance(),
            tol: fit.tol,
            remedy: convergence_remedy(settings, fit),
        });
    }
    warnings
}

fn of_rank(learned: &Learned, fit: &Fit, rank: usize) -> Option<Warning> {
    let Learned { settings, schema, .. } = learned;
    let coding = learned.coding();
    // The intercept makes a model matrix's own column of ones idle. That is no fault of the data.
    let state =
        learned.retained.as_ref().and_then(Retained::ready).filter(|_| settings.fit_intercept);
    let mut places = fit.unidentified.iter().copied();
    let ones = state.and_then(|state| places.find(|&place| coding.is_ones(place, state)));
    let places: Vec<_> = fit
        .unidentified
        .iter()
        .copied()
        .filter(|&own| Some(own) != ones && !coding.is_nuisance(own))
        .collect();
    if places.is_empty() {
        return None;
    }
    let Redundancy { features: redundant, lacks_rows, has_constant, .. } = &fit.redundancy;
    // A bound may settle a column that the data leave open.
    let to_drop = redundant.iter().filter(|own| !lacks_rows && places.binary_search(own).is_ok());
    let terms = LazyCell::new(|| schema.term_names());
    let dropped: BTreeSet<_> = to_drop.map(|&place| coding.coefficient(place).feature).collect();
    // An interaction must stay for its other combinations of levels.
    let fitted = (0..schema.features.count - schema.spares())
        .filter(|&j| !coding.is_nuisance(coding.place_of(j).min(coding.width() - 1)));
    let staying: BTreeSet<_> =
        fitted.filter(|j| !dropped.contains(j)).map(|j| schema.term_of(j)).collect();
    let to_drop = dropped.iter().map(|&j| schema.term_of(j)).filter(|term| !staying.contains(term));
    let to_drop: IndexSet<_> = to_drop.map(|term| Label::Name(terms[term].clone())).collect();
    let is_within_terms = to_drop.is_empty() && !dropped.is_empty();
    let columns = match listing(to_drop) {
        names if names.is_empty() => "the redundant columns".into(),
        names => names,
    };
    let takes_alpha = settings.loss != Loss::Quantile && !schema.is_instrumented();
    let remedy = if is_within_terms {
        ". They are only parts of their terms, such as a combination of levels that no row has. The \
     coefficients that are not named are exact".into()
    } else if takes_alpha && Plan::new(settings, schema).roles.eliminated.is_empty() {
        rank_remedy(settings, &columns)
    } else if *has_constant && !Plan::new(settings, schema).roles.eliminated.is_empty() {
        format!(
            ". The levels' effects absorb a column that never varies within a level. Drop {columns}"
        )
    } else {
        format!(". Drop {columns}")
    };
    let names = listing(coding.describe(&places).concat());
    Some(Warning::Rank { rank, features: coding.width(), names, remedy })
}

/// Whether the kept columns' only fault is that some levels repeat others.
fn is_only_among_levels(coding: &Coding, fit: &Fit) -> bool {
    let Redundancy { features, levels, .. } = &fit.redundancy;
    let is_level = |&place: &usize| coding.coefficient(place).level.is_some();
    features.is_empty() && !levels.is_empty() && fit.unidentified.iter().all(is_level)
}

/// For levels that other categories' levels make up for, whether they are eliminated or kept.
fn of_links(learned: &Learned, fit: &Fit) -> Option<Warning> {
    if fit.spare_levels == 0 && fit.redundancy.levels.is_empty() {
        return None;
    }
    let Learned { settings, schema, .. } = learned;
    let coding = learned.coding();
    let Roles { layout, eliminated, .. } = Plan::new(settings, schema).roles;
    // A penalty that is too faint to settle its levels is a fault of another kind.
    let is_free = |&place: &usize| {
        settings.alpha_of(schema.term_of(coding.coefficient(place).feature)) == 0.0
    };
    let kept: Vec<_> = fit.redundancy.levels.iter().copied().filter(is_free).collect();
    let mut categories: BTreeSet<_> = eliminated.iter().copied().collect();
    let mut places = Vec::new();
    if !kept.is_empty() {
        places.extend(fit.unidentified.iter().chain(&kept).copied().filter(is_free));
        places.retain(|&place| layout.category_at(place).is_some());
        places.sort_unstable();
        places.dedup();
        categories.extend(places.iter().filter_map(|&place| layout.category_at(place)));
    }
    let count = fit.spare_levels + kept.len();
    let features: Vec<_> = schema.categories().map(|(j, _)| j).collect();
    let are_effects =
        fit.spare_levels == 0 || eliminated.iter().all(|&own| schema.is_effect(features[own]));
    let is_expected = are_effects && places.iter().all(|&place| coding.is_nuisance(place));
    if count == 0 || categories.len() < 2 || is_expected {
        return None;
    }
    let labels =
        |own: BTreeSet<usize>| listing(own.into_iter().map(|own| schema.category_label(own)));
    let nested = fit.sets.iter().filter(|sets| sets.is_nested()).map(|sets| sets.categories[1]);
    let coarser: BTreeSet<_> = nested.filter(|own| eliminated.contains(own)).collect();
    let remedy = if coarser.is_empty() {
        "To predict such rows, drop one of those categories or set alpha".into()
    } else {
        format!("Drop {}, which only groups the levels of another", labels(coarser))
    };
    let among = match listing(coding.describe(&places).concat()) {
        names if names.is_empty() => names,
        names => format!(" That affects {names}."),
    };
    Some(Warning::Disconnected { count, names: labels(categories), among, remedy })
}

fn rank_remedy(settings: &Settings, columns: &str) -> String {
    match (settings.is_penalised(), settings.l1_ratio < 1.0) {
        (false, true) if settings.is_constrained() || settings.learning_rate.is_some() => {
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
    let setting = fit.stop_reason.name();
    let is_capped = fit.stop_reason == StopReason::Patience || settings.max_iter.is_some();
    match settings.method() {
        Solver::Sgd if settings.learning_rate.is_some() => {
            "At a fixed rate SGD hovers near the optimum: set learning_rate=\"auto\" to arrive, or tol=None to accept that".into()
        }
        Solver::Auto if matches!(settings.tol, Tolerance::Given(_)) => format!("Raise {setting}, or leave tol at \"auto\""),
        Solver::Auto if is_capped => format!("Raise {setting}, or leave it at None"),
        Solver::Auto if settings.loss == Loss::Quantile => "Raise max_iter, or drop nearly dependent columns".into(),
Solver::Auto => "Raise max_iter, or add a ridge penalty with alpha".into(),
        _ => format!("Raise {setting}, or leave solver and learning_rate at \"auto\""),
    }
}
