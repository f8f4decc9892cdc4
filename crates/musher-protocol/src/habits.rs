//! Reads arguments that a model has learnt from other programs' tools, where their meaning is plain.

use serde_json::{Map, Value};

/// The arguments of one call, on their way to the names that its tool declares.
///
/// What is not plain is left as it is, for the tool to refuse.
#[derive(Debug)]
pub struct Habits<'a> {
    arguments: &'a mut Map<String, Value>,
    has_changed: bool,
}

impl<'a> Habits<'a> {
    /// Applies `habits` to `arguments`, and says whether that changed them.
    pub(crate) fn apply(arguments: &'a mut Value, habits: fn(&mut Habits<'_>)) -> bool {
        let Value::Object(arguments) = arguments else { return false };
        let mut call = Self { arguments, has_changed: false };
        habits(&mut call);
        call.has_changed
    }

    /// Takes each of `others` for the argument `name`.
    pub fn rename(&mut self, name: &str, others: &[&str]) -> &mut Self {
        self.convert(name, others, |value| Some(value.clone()))
    }

    /// As [`Habits::rename`], for milliseconds where `name` is in seconds.
    pub fn milliseconds(&mut self, name: &str, others: &[&str]) -> &mut Self {
        self.convert(name, others, |value| Some((value.as_f64()? / 1000.0).into()))
    }

    /// As [`Habits::rename`], with the value that `convert` gives. `others` may hold `name` itself.
    /// Two arguments that disagree both stay.
    pub fn convert(
        &mut self,
        name: &str,
        others: &[&str],
        convert: impl Fn(&Value) -> Option<Value>,
    ) -> &mut Self {
        for &other in others {
            let Some(given) = self.arguments.get(other) else { continue };
            if given.is_null() {
                self.ignore(&[other]);
            } else if let Some(value) = convert(given)
                && self.get(name).is_none_or(|own| other == name || *own == value)
            {
                self.ignore(&[other]).arguments.insert(name.into(), value);
            }
        }
        self
    }

    /// Drops arguments that make no difference here.
    pub fn ignore(&mut self, names: &[&str]) -> &mut Self {
        for &name in names {
            self.has_changed |= self.arguments.shift_remove(name).is_some();
        }
        self
    }

    /// Reads numbers and booleans that were written as text.
    pub fn unquote(&mut self, names: &[&str]) -> &mut Self {
        let scalar = |value: &Value| {
            let parsed: Value = value.as_str()?.parse().ok()?;
            (parsed.is_number() || parsed.is_boolean()).then_some(parsed)
        };
        names.iter().fold(self, |habits, &name| habits.convert(name, &[name], scalar))
    }

    /// Takes the usual names of a file for `path`.
    pub fn path(&mut self) -> &mut Self {
        let others = ["file_path", "filePath", "notebook_path", "absolute_path", "target_file"];
        self.rename("path", &others)
    }

    /// Applies `habits` to each object in the list `name`.
    pub fn each(&mut self, name: &str, habits: fn(&mut Habits<'_>)) -> &mut Self {
        for item in self.arguments.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten()
        {
            self.has_changed |= Habits::apply(item, habits);
        }
        self
    }

    /// The argument `name`, unless it is missing or null.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.arguments.get(name).filter(|value| !value.is_null())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_plain_is_changed() {
        for (mut given, expected) in [
            (json!({"file_path": "a", "limit": "3"}), json!({"path": "a", "limit": 3})),
            (json!({"file_path": "a", "path": "a"}), json!({"path": "a"})),
            (json!({"file_path": null, "path": "a"}), json!({"path": "a"})),
            (json!({"file_path": "a", "path": "b"}), json!({"file_path": "a", "path": "b"})),
            (json!({"limit": "ten"}), json!({"limit": "ten"})),
        ] {
            let differs = given != expected;
            assert_eq!(Habits::apply(&mut given, |it| _ = it.path().unquote(&["limit"])), differs);
            assert_eq!(given, expected);
        }
    }
}
