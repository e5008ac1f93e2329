//! What a column's numbers stand for, as Python holds it.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::naming::Namer;
use super::values::Value;
use crate::design::Kind;
use crate::error::{NAME_BYTES, require_memory};
use crate::table::{Codes, Name, check_zones};
use crate::{Dictionary, Field, Levels, Provenance};

/// The code of a row that has no label.
pub const GAP_CODE: i32 = -1;

#[pyclass(frozen, module = "gradfit._core", name = "Field")]
pub struct PyField {
    pub field: Field,
    /// Whether its dates have a time zone, if it has dates.
    pub has_zone: Option<bool>,
}

impl From<Field> for PyField {
    fn from(field: Field) -> Self {
        Self { has_zone: (field == Field::Date).then_some(false), field }
    }
}

impl TryFrom<Namer<'_>> for PyField {
    type Error = PyErr;

    fn try_from(namer: Namer) -> PyResult<Self> {
        Ok(Self { has_zone: namer.has_zone, field: Field::Codes(namer.finish()?.into()) })
    }
}

#[pymethods]
impl PyField {
    /// `kind` is "dates", "durations" or "empty"; or, with levels, "text", "unordered" or "declared".
    #[new]
    #[pyo3(signature = (kind, levels = Vec::new()))]
    fn new(kind: &str, levels: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let source = match kind {
            "dates" => return Ok(Field::Date.into()),
            "durations" => return Ok(Field::Duration.into()),
            "empty" => return Ok(Field::Empty.into()),
            "text" => Provenance::Text,
            "declared" => Provenance::Declared,
            _ => Provenance::Unordered,
        };
        let mut namer = Namer::new(source);
        for level in &levels {
            let entry = namer.name(Value::of(level)?, level)?;
            namer.push(entry);
        }
        namer.try_into()
    }

    /// The same, for dates that had a time zone before they became an array.
    fn zoned(&self) -> Self {
        Self { field: self.field.clone(), has_zone: Some(true) }
    }

    /// With only the levels at some places, which must rise.
    fn among(&self, places: Vec<usize>) -> Self {
        self.renamed(self.field.dictionary().map(|dictionary| dictionary.among(&places)))
    }

    /// The same labels, with the names that they have among the `keys` of some fits.
    fn named_as(&self, keys: &Self) -> PyResult<Self> {
        check_zones(keys.has_zone, self.has_zone, || "by".into())?;
        let (Field::Codes(ours), Field::Codes(theirs)) = (&self.field, &keys.field) else {
            return Ok(self.renamed(None));
        };
        require_memory(NAME_BYTES * (ours.entries.len() + theirs.entries.len()))?;
        let levels = Levels::of(theirs, &vec![true; theirs.entries.len()]);
        ours.check_floats(&levels, || "by".into())?;
        Ok(self.renamed(ours.named_as_in(&levels)))
    }

    /// The name that each code stands for, or `None` if that is a missing value.
    #[getter]
    fn levels(&self) -> Vec<Option<&str>> {
        self.field.entries().iter().map(Option::as_deref).collect()
    }

    /// Those names, in the order that a model would give them.
    #[getter]
    fn ordered_levels(&self) -> Vec<String> {
        let Some(dictionary) = self.field.dictionary() else { return Vec::new() };
        let levels = Levels::of(dictionary, &vec![true; dictionary.entries.len()]);
        levels.names().iter().map(Name::to_string).collect()
    }

    #[getter]
    fn has_dates(&self) -> bool {
        self.has_zone.is_some()
    }

    /// How many codes there are.
    #[getter]
    fn count(&self) -> usize {
        self.field.entries().len()
    }

    #[getter]
    fn kind(&self) -> &'static str {
        if self.field == Field::Empty { "empty" } else { Kind::of(&self.field).noun() }
    }
}

impl PyField {
    /// With another dictionary, if one is given.
    pub fn renamed(&self, dictionary: Option<Dictionary>) -> Self {
        let field = dictionary.map_or_else(|| self.field.clone(), |own| Field::Codes(own.into()));
        Self { field, has_zone: self.has_zone }
    }
}

/// Codes for a column of integers that is a category, such as ids.
#[pyfunction]
pub fn integer_codes(
    values: PyReadonlyArray1<'_, i64>,
) -> PyResult<(Bound<'_, PyArray1<u32>>, PyField)> {
    let py = values.py();
    let values = values.as_slice()?;
    let (codes, levels) = py.detach(|| Codes::of_integers(values))?;
    require_memory(size_of::<Name>() * levels.len())?;
    let mut digits = itoa::Buffer::new();
    let entries = levels.iter().map(|&level| Some(Name::new(digits.format(level)))).collect();
    let dictionary = Dictionary {
        entries,
        has_numbers: true,
        is_full: true,
        is_sorted: true,
        ..Dictionary::new(Provenance::Unordered)
    };
    Ok((codes.of_rows.into_pyarray(py), Field::Codes(dictionary.into()).into()))
}
