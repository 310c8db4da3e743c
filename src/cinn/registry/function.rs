//! Registry entries that hold a function.

use std::sync::Arc;

use super::Registry;

/// A named function with a description: CINN's `FunctionRegEntryBase`.
#[derive(Clone, Debug)]
pub struct FunctionEntry<Body> {
    name: String,
    description: String,
    return_type: String,
    body: Option<Body>,
}

impl<Body> FunctionEntry<Body> {
    /// An entry with nothing but its name.
    pub fn new(name: &str) -> Self {
        FunctionEntry { name: name.into(), description: String::new(), return_type: String::new(), body: None }
    }

    /// Sets the function.
    #[must_use]
    pub fn set_body(self, body: Body) -> Self {
        FunctionEntry { body: Some(body), ..self }
    }

    /// Sets the description.
    #[must_use]
    pub fn describe(self, description: &str) -> Self {
        FunctionEntry { description: description.into(), ..self }
    }

    /// Sets the name of the result's type.
    #[must_use]
    pub fn set_return_type(self, return_type: &str) -> Self {
        FunctionEntry { return_type: return_type.into(), ..self }
    }

    /// The name that it was first registered under.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The function, once set.
    pub fn body(&self) -> Option<&Body> {
        self.body.as_ref()
    }

    /// The description, or an empty string.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The name of the result's type, or an empty string.
    pub fn return_type(&self) -> &str {
        &self.return_type
    }
}

impl<Body: Clone> Registry<FunctionEntry<Body>> {
    /// Runs `setters` on the entry of this name, or on a new one, and then makes the result visible.
    pub fn register_function(
        &self,
        name: &str,
        mut setters: impl FnMut(FunctionEntry<Body>) -> FunctionEntry<Body>,
    ) -> Arc<FunctionEntry<Body>> {
        self.update(name, |old| setters(old.cloned().unwrap_or_else(|| FunctionEntry::new(name))))
    }
}
