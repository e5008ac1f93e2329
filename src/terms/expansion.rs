//! The features that a formula makes, given its inputs' kinds and levels.
//!
//! A category that is a term by itself, or an effect, stays a category. Every other term is columns
//! of numbers. Those without a coefficient come last, as *spares*: a state needs them once later rows
//! have changed a reference level, or a mean that fills gaps.

use std::collections::HashSet;
use std::sync::Arc;

use super::contrasts::{Coded, Span, Spanned};
use super::feature::{Constituent, Feature, Part, Recipe};
use super::profile::Profiles;
use super::spline::Spline;
use crate::error::{Error, Result};
use crate::formula::{Basis, Formula, Variable};
use crate::label::Label;
use crate::settings::Settings;
use crate::table::{GAP_LEVEL, Levels, Name, listing};

/// A state holds no more numbers, and a descent on the rows would compute them all at each step.
const MOST_PRODUCTS: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub struct Expansion {
    pub formula: Arc<Formula>,
    pub profiles: Profiles,
    /// For each variable.
    pub splines: Vec<Option<Spline>>,
    pub features: Vec<Feature>,
    pub spares: usize,
    /// So many of the spares, the first, are instruments.
    pub instruments: usize,
}

/// The features so far.
#[derive(Default)]
struct FeatureList {
    fitted: Vec<Feature>,
    spares: Vec<Feature>,
    products: usize,
}

impl Expansion {
    pub fn new(
        formula: Arc<Formula>,
        profiles: Profiles,
        splines: Vec<Option<Spline>>,
        settings: &Settings,
    ) -> Result<Self> {
        let mut expansion =
            Self { formula, profiles, splines, features: Vec::new(), spares: 0, instruments: 0 };
        let mut list = expansion.list_terms(settings)?;
        if expansion.profiles.can_fill {
            expansion.list_gaps(&mut list)?;
        }
        if list.fitted.is_empty() {
            // A state has at least one feature.
            list.spares.push(Feature {
                term: 0,
                recipe: Recipe::Product(Vec::new()),
                is_contrast: false,
            });
        }
        expansion.instruments =
            list.fitted.iter().filter(|own| own.term >= expansion.formula.terms.len()).count();
        expansion.spares = expansion.instruments + list.spares.len();
        expansion.features = [list.fitted, list.spares].concat();
        Ok(expansion)
    }

    /// The input of a variable that is a category.
    pub(super) fn category(&self, variable: &Variable) -> Option<usize> {
        variable.column().filter(|&input| self.profiles.inputs[input].levels.is_some())
    }

    pub(super) fn levels(&self, input: usize) -> &[Name] {
        self.profiles.inputs[input].levels.as_ref().map_or(&[], |levels| levels.names())
    }

    fn spans(&self, term: usize) -> Vec<Span<'_>> {
        let spans = self.formula.variables_of(term).map(|variable| {
            let is_category = self.category(variable).is_some();
            Span {
                name: &variable.name,
                is_category,
                has_constant: is_category && variable.reference().is_none(),
            }
        });
        spans.collect()
    }

    fn list_terms(&self, settings: &Settings) -> Result<FeatureList> {
        let terms = &self.formula.terms;
        let mut beside_effects = Spanned::default();
        let mut alone = Spanned::default();
        if settings.fit_intercept {
            beside_effects.add(&[]);
            alone.add(&[]);
        }
        for term in (0..terms.len()).filter(|&term| terms[term].is_effect) {
            beside_effects.add(&self.spans(term));
        }
        let mut list = FeatureList::default();
        for (term, own) in self.formula.all_terms() {
            let spans = self.spans(term);
            let mut blocks = beside_effects.add(&spans);
            let own_blocks = alone.add(&spans);
            if own.is_effect || (spans[0].is_category && !self.formula.is_product(term)) {
                let inputs = self.formula.variables_of(term).filter_map(Variable::column);
                let recipe = Recipe::Category(inputs.collect());
                list.fitted.push(Feature { term, recipe, is_contrast: true });
                continue;
            }
            // A term that the effects absorb keeps its columns, so that a warning names it.
            if blocks.is_empty() {
                blocks = own_blocks;
            }
            for block in blocks {
                self.list_block(term, &block, settings.alpha_of(term) > 0.0, &mut list)?;
            }
        }
        Ok(list)
    }

    /// A variable's constituent, its count of columns, and the one that its contrasts leave out.
    fn constituent_of(&self, place: usize) -> (Constituent, usize, Option<usize>) {
        let variable = &self.formula.right.variables[place];
        if let Some(input) = self.category(variable) {
            let levels = self.levels(input);
            let position = |level| levels.iter().position(|own| own == level);
            return (
                Constituent::Levels(input),
                levels.len(),
                variable.reference().map_or(Some(0), position),
            );
        }
        let width = match &variable.basis {
            Basis::Plain | Basis::Reference(_) => 1,
            Basis::Powers(names) => names.len(),
            Basis::Spline(knots) => Spline::width(knots),
        };
        (variable.column().map_or(Constituent::Basis(place), Constituent::Numbers), width, None)
    }

    /// Under a penalty every cell of the whole term has a coefficient, so that no level is special.
    fn list_block(
        &self,
        term: usize,
        block: &[Coded],
        is_penalised: bool,
        list: &mut FeatureList,
    ) -> Result<()> {
        let mut cells = vec![(Vec::new(), !(is_penalised && block.contains(&Coded::Absent)))];
        let mut is_contrast = false;
        let variables = self.formula.term(term).variables.iter().zip(block);
        for (&variable, &coded) in variables.filter(|(_, own)| **own != Coded::Absent) {
            let (constituent, width, reference) = self.constituent_of(variable);
            if block.len() > 1 || !matches!(constituent, Constituent::Numbers(_)) {
                self.require_room(
                    list.products.saturating_add(width.saturating_mul(cells.len())),
                    term,
                )?;
            }
            let is_named = self.formula.right.variables[variable].reference().is_some();
            let reference = reference.filter(|_| coded == Coded::Reduced);
            is_contrast |= reference.is_some();
            let left_out = reference.filter(|_| is_named || !is_penalised);
            let mut longer = Vec::new();
            for index in 0..width {
                for (parts, is_fitted) in &cells {
                    let parts = [&parts[..], &[Part { constituent, index }]].concat();
                    longer.push((parts, *is_fitted && left_out != Some(index)));
                }
            }
            cells = longer;
        }
        for (parts, is_fitted) in cells {
            let feature = Feature { term, recipe: Recipe::Product(parts), is_contrast };
            list.products += usize::from(feature.column().is_none());
            if is_fitted { &mut list.fitted } else { &mut list.spares }.push(feature);
        }
        Ok(())
    }

    fn require_room(&self, products: usize, term: usize) -> Result<()> {
        if products <= MOST_PRODUCTS {
            return Ok(());
        }
        Err(Error::Mismatch(format!(
            "with the term {}, the formula computes at least {products} columns, above the limit of \
             {MOST_PRODUCTS}. Leave it out or give it fewer levels. If it has only categories, \
             write it after |, where it may have any number",
            Label::Name(self.formula.term(term).name.clone())
        )))
    }

    /// The inputs of numbers that a part reads.
    pub(super) fn inputs_of(&self, part: Part) -> Vec<usize> {
        match part.constituent {
            Constituent::Numbers(input) => vec![input],
            Constituent::Basis(variable) => {
                self.formula.right.variables[variable].inputs().collect()
            }
            Constituent::Gaps(_) | Constituent::Levels(_) => Vec::new(),
        }
    }

    /// The column that a product is a multiple of, where an input has a gap. `None` if it has a
    /// part that reads other inputs too.
    pub(super) fn in_gaps_of(&self, parts: &[Part], input: usize) -> Option<Vec<Part>> {
        let mut rest = vec![Constituent::Gaps(input).part()];
        for &part in parts {
            let inputs = self.inputs_of(part);
            if !inputs.contains(&input) {
                rest.push(part);
            } else if inputs.iter().any(|&own| own != input) {
                return None;
            }
        }
        rest.sort_unstable();
        Some(rest)
    }

    /// The inputs of a product that had gaps.
    pub(super) fn filled_inputs(&self, feature: &Feature) -> Vec<usize> {
        let inputs = feature.parts().iter().flat_map(|&part| self.inputs_of(part));
        let mut inputs: Vec<_> = inputs.filter(|&own| self.profiles.inputs[own].has_gaps).collect();
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// An indicator follows the first term that reads its input.
    fn list_gaps(&self, list: &mut FeatureList) -> Result<()> {
        let product =
            |term, parts| Feature { term, recipe: Recipe::Product(parts), is_contrast: true };
        let mut listed: HashSet<_> = list.fitted.iter().map(|own| own.parts().to_vec()).collect();
        let fitted = std::mem::take(&mut list.fitted);
        for run in fitted.chunk_by(|a, b| a.term == b.term) {
            list.fitted.extend_from_slice(run);
            let term = run[0].term;
            let inputs = self.formula.variables_of(term).flat_map(Variable::inputs);
            for input in inputs.filter(|&own| self.profiles.inputs[own].levels.is_none()) {
                let gaps = vec![Constituent::Gaps(input).part()];
                if self.profiles.inputs[input].has_gaps && listed.insert(gaps.clone()) {
                    list.fitted.push(product(term, gaps));
                }
                // A fold finds its own mean in this column.
                let numbers = vec![Constituent::Numbers(input).part()];
                if listed.insert(numbers.clone()) {
                    list.spares.push(product(term, numbers));
                }
            }
        }
        let mut waiting = [&list.fitted[..], &list.spares].concat();
        while let Some(feature) = waiting.pop() {
            for input in self.filled_inputs(&feature) {
                let parts = self.in_gaps_of(feature.parts(), input);
                if let Some(parts) = parts.filter(|own| listed.insert(own.clone())) {
                    list.products += 1;
                    self.require_room(list.products, feature.term)?;
                    list.spares.push(product(feature.term, parts.clone()));
                    waiting.push(product(feature.term, parts));
                }
            }
        }
        Ok(())
    }

    fn name_of(&self, Part { constituent, index }: Part) -> String {
        let inputs = &self.formula.right.inputs;
        match constituent {
            Constituent::Numbers(input) => inputs[input].name.clone(),
            Constituent::Gaps(input) => format!("{}[missing]", inputs[input].name),
            Constituent::Levels(input) => {
                let name = |levels: &Arc<Levels>| {
                    levels.coefficient_name(&inputs[input].name, &levels.names()[index])
                };
                self.profiles.inputs[input].levels.as_ref().map(name).unwrap_or_default()
            }
            Constituent::Basis(variable) => match &self.formula.right.variables[variable] {
                Variable { basis: Basis::Powers(names), .. } => names[index].clone(),
                Variable { basis: Basis::Spline(_), name, .. } => format!("{name}[{}]", index + 1),
                Variable { name, .. } => name.clone(),
            },
        }
    }

    pub fn labels(&self) -> Vec<Label> {
        let name = |feature: &Feature| match &feature.recipe {
            Recipe::Category(_) => self.formula.term(feature.term).name.clone(),
            Recipe::Product(parts) => {
                parts.iter().map(|&own| self.name_of(own)).collect::<Vec<_>>().join(":")
            }
        };
        self.features.iter().map(name).map(Label::Name).collect()
    }

    /// The name of each term and feature that is a product, with the same in the order of its factors' names.
    /// That is alike for `a:b` and `b:a`.
    pub fn sorted_names(&self) -> Vec<(String, String)> {
        let sorted = |mut factors: Vec<String>| {
            factors.sort_unstable();
            factors.join(":")
        };
        let mut names = Vec::new();
        for (j, term) in
            self.formula.terms.iter().enumerate().filter(|(_, own)| own.variables.len() > 1)
        {
            let factors = self.formula.variables_of(j).map(|own| own.name.clone()).collect();
            names.push((term.name.clone(), sorted(factors)));
        }
        for parts in self.features.iter().map(Feature::parts).filter(|own| own.len() > 1) {
            let factors: Vec<_> = parts.iter().map(|&own| self.name_of(own)).collect();
            names.push((factors.join(":"), sorted(factors)));
        }
        names
    }

    /// The inputs of a feature that is a category.
    pub fn crossed_in(&self, feature: usize) -> Option<&[usize]> {
        if let Recipe::Category(inputs) = &self.features[feature].recipe {
            Some(inputs)
        } else {
            None
        }
    }

    /// Whether a feature is 0 but where some input has a gap.
    pub fn marks_gaps(&self, feature: usize) -> bool {
        self.features[feature].parts().iter().any(
            |&Part { constituent, index }| match constituent {
                Constituent::Gaps(_) => true,
                Constituent::Levels(input) => self.levels(input)[index] == GAP_LEVEL,
                Constituent::Numbers(_) | Constituent::Basis(_) => false,
            },
        )
    }

    /// Whether a feature is a product with a category's level.
    pub fn has_category(&self, feature: usize) -> bool {
        self.features[feature]
            .parts()
            .iter()
            .any(|own| matches!(own.constituent, Constituent::Levels(_)))
    }

    pub fn has_spline(&self, feature: usize) -> bool {
        let is_spline = |own: &Part| matches!(own.constituent, Constituent::Basis(j) if self.splines[j].is_some());
        self.features[feature].parts().iter().any(is_spline)
    }

    /// Whether later rows can bring more products, with a new level or gap.
    pub fn may_grow(&self) -> bool {
        self.profiles.can_fill || (0..self.features.len()).any(|j| self.has_category(j))
    }

    /// For each term, the places of its products with levels among a state's numbers.
    pub fn numbers_with_levels(&self) -> Vec<Vec<usize>> {
        let mut by_term = vec![Vec::new(); self.formula.all_terms().count()];
        let numbers = (0..self.features.len()).filter(|&j| self.crossed_in(j).is_none());
        for (place, j) in numbers.enumerate().filter(|&(_, j)| self.has_category(j)) {
            by_term[self.features[j].term].push(place);
        }
        by_term
    }

    /// The names of the products with a reference level. Their coefficients are 0.
    pub fn reference_products(&self) -> Vec<String> {
        let idle = self
            .labels()
            .into_iter()
            .enumerate()
            .skip(self.features.len() - self.spares + self.instruments);
        idle.filter(|&(j, _)| self.has_category(j)).map(|(_, label)| label.text().into()).collect()
    }

    /// The levels that a term's products leave out: each by itself, and in its place in the term.
    pub fn references(&self, term: usize) -> Vec<[String; 2]> {
        let fitted = &self.features[..self.features.len() - self.spares];
        let fitted = &fitted[fitted.partition_point(|own| own.term < term)..];
        let parts = || fitted.iter().take_while(|own| own.term == term).flat_map(Feature::parts);
        let left_out = |&variable: &usize| {
            let (constituent, _, reference) = self.constituent_of(variable);
            let part = Part { constituent, index: reference? };
            let is_product = parts().any(|own| own.constituent == constituent);
            let name = |&own: &usize| {
                if own == variable {
                    self.name_of(part)
                } else {
                    self.formula.right.variables[own].name.clone()
                }
            };
            let in_term =
                || self.formula.term(term).variables.iter().map(name).collect::<Vec<_>>().join(":");
            (is_product && parts().all(|&own| own != part)).then(|| [self.name_of(part), in_term()])
        };
        self.formula.term(term).variables.iter().filter_map(left_out).collect()
    }

    /// Refuses a `ref` that no row has, once all the rows are in.
    pub fn check_references(&self) -> Result<()> {
        let terms = self.formula.all_terms().filter(|(_, own)| !own.is_effect);
        for variable in terms.flat_map(|(term, _)| self.formula.variables_of(term)) {
            if let Some((level, input)) = variable.reference().zip(variable.column())
                && !self.profiles.has_level(input, level)
            {
                return Err(Error::Mismatch(format!(
                    "the formula's ref for {} is {level:?}, which no row that counts has; choose one of {}",
                    Label::Name(variable.name.clone()),
                    listing(self.levels(input).iter().filter(|&own| own != GAP_LEVEL))
                )));
            }
        }
        Ok(())
    }
}
