//! Strings with `${...}` and `%{...}` in them, and heredocs.
//!
//! The white space that `~` and `<<-` remove is worked out here from the file's own text, because
//! Nomad does it line by line and in an order that the parser's ready-made literals have lost.

use std::collections::BTreeMap;

use hcl_edit::{
    Span as _, Spanned, parser,
    template::{Directive, Element, HeredocTemplate, Interpolation, Strip, Template},
};

use super::{Evaluator, Outcome, Scope};
use crate::diagnostics::Span;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Quoted,
    Heredoc,
    IndentedHeredoc,
}

/// A template laid flat.
enum Piece {
    /// At most one line of the literal that starts at `literal` in the file.
    Text {
        literal: usize,
        text: String,
    },
    Marker(Strip),
}

/// Each literal's final text, by where it starts in the file.
type Literals = BTreeMap<usize, String>;

impl Evaluator<'_> {
    pub(super) fn quoted(&self, template: &Template, scope: Scope) -> Outcome {
        match (template.get(0), template.len()) {
            // "${x}" is x itself, whatever its type.
            (Some(Element::Interpolation(only)), 1) => self.interpolate(only, scope),
            _ => self.template(template, Style::Quoted, scope),
        }
    }

    pub(super) fn heredoc(
        &self,
        heredoc: &HeredocTemplate,
        span: Option<Span>,
        scope: Scope,
    ) -> Outcome {
        let indented = self.written(span).starts_with("<<-");
        let style = if indented { Style::IndentedHeredoc } else { Style::Heredoc };
        self.template(&heredoc.template, style, scope)
    }

    fn written(&self, span: Option<Span>) -> &str {
        span.and_then(|span| self.source.text().get(span)).unwrap_or_default()
    }

    fn template(&self, template: &Template, style: Style, scope: Scope) -> Outcome {
        let mut pieces = Vec::new();
        self.flatten(template, style, &mut pieces)?;
        strip_beside_markers(&mut pieces);
        if style == Style::IndentedHeredoc {
            remove_indent(&mut pieces);
        }
        let mut literals = Literals::new();
        for piece in pieces {
            if let Piece::Text { literal, text } = piece {
                literals.entry(literal).or_default().push_str(&text);
            }
        }
        let mut text = String::new();
        self.render(template, &literals, scope, &mut text)?;
        Ok(text.into())
    }

    fn flatten(&self, template: &Template, style: Style, pieces: &mut Vec<Piece>) -> Outcome<()> {
        for element in template {
            self.spend(size_of::<Piece>())?;
            let mut section = |strip: Strip, body: Option<&Template>| {
                pieces.push(Piece::Marker(strip));
                body.map_or(Ok(()), |body| self.flatten(body, style, pieces))
            };
            match element {
                Element::Interpolation(interpolation) => section(interpolation.strip, None)?,
                Element::Directive(directive) => match &**directive {
                    Directive::If(choice) => {
                        section(choice.if_expr.strip, Some(&choice.if_expr.template))?;
                        if let Some(otherwise) = &choice.else_expr {
                            section(otherwise.strip, Some(&otherwise.template))?;
                        }
                        section(choice.endif_expr.strip, None)?;
                    }
                    Directive::For(each) => {
                        section(each.for_expr.strip, Some(&each.for_expr.template))?;
                        section(each.endfor_expr.strip, None)?;
                    }
                },
                Element::Literal(literal) => {
                    let (text, literal) = (self.unescape(literal, style)?, start(literal));
                    let piece = |text: &str| Piece::Text { literal, text: text.into() };
                    match style {
                        Style::Quoted => pieces.push(piece(&text)),
                        _ => pieces.extend(text.split_inclusive('\n').map(piece)),
                    }
                }
            }
        }
        Ok(())
    }

    fn unescape(&self, literal: &Spanned<String>, style: Style) -> Outcome<String> {
        let written = self.written(literal.span());
        self.spend(written.len())?;
        if style != Style::Quoted || !written.contains('\\') {
            return Ok(written.replace("$${", "${").replace("%%{", "%{"));
        }
        // The parser leaves backslashes alone inside a directive.
        let parsed = parser::parse_expr(&format!("\"{written}\"")).ok();
        let text = parsed.as_ref().and_then(|parsed| parsed.as_str()).map(Into::into);
        text.ok_or_else(|| self.source.error(literal.span(), "invalid escape sequence"))
    }

    fn render(
        &self,
        template: &Template,
        literals: &Literals,
        scope: Scope,
        out: &mut String,
    ) -> Outcome<()> {
        for element in template {
            match element {
                Element::Literal(literal) => {
                    let text = literals.get(&start(literal)).map_or("", String::as_str);
                    self.spend(text.len())?;
                    out.push_str(text);
                }
                Element::Interpolation(interpolation) => {
                    let text = self.interpolate(interpolation, scope)?.to_text();
                    out.push_str(&text.map_err(self.blame(element.span()))?);
                }
                Element::Directive(directive) => match &**directive {
                    Directive::If(choice) => {
                        if self.holds(&choice.if_expr.cond_expr, scope)? {
                            self.render(&choice.if_expr.template, literals, scope, out)?;
                        } else if let Some(otherwise) = &choice.else_expr {
                            self.render(&otherwise.template, literals, scope, out)?;
                        }
                    }
                    Directive::For(each) => {
                        let each = &each.for_expr;
                        let key = each.key_var.as_ref().map(|name| name.as_str());
                        self.for_each(
                            (key, &each.value_var),
                            &each.collection_expr,
                            scope,
                            |scope| self.render(&each.template, literals, scope, out),
                        )?;
                    }
                },
            }
        }
        Ok(())
    }

    fn interpolate(&self, interpolation: &Interpolation, scope: Scope) -> Outcome {
        let value = self.evaluate(&interpolation.expr, scope)?;
        if self.is_deferred(&interpolation.expr, scope) {
            return Ok(self.written(interpolation.span()).into());
        }
        Ok(value)
    }
}

fn start(literal: &Spanned<String>) -> usize {
    literal.span().map_or(0, |span| span.start)
}

fn strip_beside_markers(pieces: &mut [Piece]) {
    for position in 1..pieces.len() {
        match &mut pieces[position - 1..=position] {
            [Piece::Text { text, .. }, Piece::Marker(strip)] if strip.strip_start() => {
                text.truncate(text.trim_end().len());
            }
            [Piece::Marker(strip), Piece::Text { text, .. }] if strip.strip_end() => {
                *text = text.trim_start().into();
            }
            _ => {}
        }
    }
}

/// Takes the indent that all lines share from each of them. Blank lines play no part.
fn remove_indent(pieces: &mut [Piece]) {
    let (mut lines, mut starts_line) = (Vec::new(), true);
    for piece in pieces {
        match piece {
            Piece::Marker(_) if starts_line => return,
            Piece::Marker(_) => {}
            Piece::Text { text, .. } => {
                let ends_line = text.ends_with('\n');
                if starts_line && !(ends_line && text.trim().is_empty()) {
                    lines.push(text);
                }
                starts_line = ends_line;
            }
        }
    }
    let indent = |line: &&mut String| line.chars().take_while(|c| c.is_whitespace()).count();
    let shared = lines.iter().map(indent).min().unwrap_or(0);
    for line in lines {
        *line = line.chars().skip(shared).collect();
    }
}
