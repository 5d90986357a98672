//! Renders a chat template with what transformers adds to Jinja.

use std::collections::BTreeMap;

use jiff::ZonedDateTime;
use jiff::fmt::strtime;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, Value, context};
use minijinja_contrib::pycompat;

/// The text of a conversation in which the user has said `prompt` and the model speaks next.
pub fn render(
    template: &str,
    prompt: &str,
    special_tokens: BTreeMap<String, String>,
) -> tokenizers::Result<String> {
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_unknown_method_callback(pycompat::unknown_method_callback);
    jinja.add_filter("tojson", tojson);
    // Templates branch on these two tests, which MiniJinja answers otherwise than Python's Jinja.
    let has_items = |value: &Value| !value.is_none() && value.try_iter().is_ok();
    jinja.add_test("iterable", has_items);
    jinja.add_test("sequence", has_items);
    jinja.add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
    jinja.add_function("strftime_now", |pattern: &str| {
        strtime::format(pattern, &ZonedDateTime::now()).map_err(failure)
    });
    let values = context! {
        messages => vec![context! { role => "user", content => prompt }],
        add_generation_prompt => true,
        tools => (),
        documents => (),
        ..Value::from_pairs(special_tokens)
    };
    // Python's Jinja reads every kind of line end as a newline.
    let source = replace_generation_blocks(&template.replace("\r\n", "\n").replace('\r', "\n"));
    let text = jinja.render_str(&source, values);
    Ok(text.map_err(|error| format!("the chat template failed: {error}"))?)
}

fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// A generation block marks the assistant's text for training, and renders as its body. MiniJinja
/// takes no new tags, so each becomes a `with` block, which does the same.
fn replace_generation_blocks(template: &str) -> String {
    let mut parts: Vec<String> = template.split("{%").map(Into::into).collect();
    for part in &mut parts[1..] {
        let tag = part.split_once("%}").map(|(tag, _)| tag.trim_matches(['-', '+']).trim());
        if matches!(tag, Some("generation" | "endgeneration")) {
            *part = part.replacen("generation", "with", 1);
        }
    }
    parts.join("{%")
}

/// Writes as Python's `json.dumps` does. MiniJinja's own filter escapes HTML, which no model was
/// trained on, and lacks most of the options.
fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<u8>>("indent")?.map(|width| " ".repeat(width.into()));
    let comma = if indent.is_some() { "," } else { ", " };
    let separators: Option<Vec<String>> = options.get("separators")?;
    let style = JsonStyle {
        separators: (separators.unwrap_or(vec![comma.into(), ": ".into()]).try_into())
            .map_err(|_| failure("tojson takes two separators"))?,
        indent,
        ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false),
        sorted: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
    };
    options.assert_all_used()?;
    style.write(value, 0)
}

struct JsonStyle {
    indent: Option<String>,
    /// The first goes between items, and the second after a key.
    separators: [String; 2],
    ascii: bool,
    sorted: bool,
}

impl JsonStyle {
    const DEEPEST: usize = 100;

    fn write(&self, value: &Value, depth: usize) -> Result<String, Error> {
        let ([comma, colon], is_map) = (&self.separators, value.kind() == ValueKind::Map);
        match value.kind() {
            ValueKind::None => return Ok("null".into()),
            ValueKind::Bool => return Ok(value.is_true().to_string()),
            ValueKind::Number => return Ok(value.to_string()),
            ValueKind::String => return Ok(self.quote(value.to_string())),
            ValueKind::Map | ValueKind::Seq | ValueKind::Iterable if depth < Self::DEEPEST => {}
            kind => return Err(failure(format!("tojson cannot write this {kind}"))),
        }
        let line = |depth| match &self.indent {
            Some(indent) => format!("\n{}", indent.repeat(depth)),
            None => String::new(),
        };
        let mut items: Vec<_> = value.try_iter()?.collect();
        if is_map && self.sorted {
            items.sort();
        }
        let mut lines = Vec::new();
        for item in items {
            let (label, item) = match is_map {
                true => (self.quote(item.to_string()) + colon, value.get_item(&item)?),
                false => (String::new(), item),
            };
            lines.push(line(depth + 1) + &label + &self.write(&item, depth + 1)?);
        }
        let (open, close) = if is_map { ('{', '}') } else { ('[', ']') };
        let end = if lines.is_empty() { String::new() } else { line(depth) };
        Ok(format!("{open}{}{end}{close}", lines.join(comma)))
    }

    fn quote(&self, text: String) -> String {
        let quoted = serde_json::Value::String(text).to_string();
        let escape = |unit: u16| match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        if self.ascii { quoted.encode_utf16().map(escape).collect() } else { quoted }
    }
}
