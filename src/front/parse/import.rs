//! How `import` statements are read.

use super::parser::Parser;
use super::program::{Action, Name};
use crate::base::error::Result;

impl<'a> Parser<'a> {
    /// `import a.b, c as d`.
    pub fn import(&mut self) -> Result<()> {
        self.advance();
        loop {
            let mut path = self.path()?;
            if self.peek().text != "as" {
                path.truncate(1);
            }
            self.bind_import(path, false)?;
            if !self.eat(",") {
                return Ok(());
            }
        }
    }

    /// `from a.b import c, d as e`, or `from a import *`.
    pub fn import_from(&mut self) -> Result<()> {
        let span = self.advance().span();
        let mut module = Vec::new();
        while matches!(self.peek().text, "." | "...") {
            let dots = self.advance().text;
            module.extend(dots.chars().map(|_| Name::default()));
        }
        if module.is_empty() || self.peek().text != "import" {
            module.extend(self.path()?);
        }
        self.expect("import")?;
        // No module lies deeper, and each name below copies the path.
        module.truncate(12);
        if self.eat("*") {
            self.emit(Action::ImportAll(module.into()), span);
            return Ok(());
        }
        let is_bracketed = self.eat("(");
        loop {
            let (name, _) = self.name()?;
            self.bind_import([&module[..], &[name]].concat(), true)?;
            if !self.eat(",") || self.peek().text == ")" {
                return if is_bracketed { self.expect(")") } else { Ok(()) };
            }
        }
    }

    pub(super) fn path(&mut self) -> Result<Vec<Name<'a>>> {
        let mut path = vec![self.name()?.0];
        while self.eat(".") {
            path.push(self.name()?.0);
        }
        Ok(path)
    }

    fn bind_import(&mut self, path: Vec<Name<'a>>, is_member: bool) -> Result<()> {
        let (name, span) =
            if self.eat("as") { self.name()? } else { (path[path.len() - 1].clone(), self.peek().span()) };
        self.emit(Action::Import { path: path.into(), is_member }, span);
        self.emit(Action::Store(name), span);
        Ok(())
    }
}
