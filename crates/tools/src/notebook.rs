//! Shows a Jupyter notebook as its cells, without the JSON and the encoded images that make up most of the file.

use serde_json::Value;

const MAX_OUTPUT_LINES: usize = 40;
pub(crate) const NOTE: &str = "\n(A notebook, shown as cells. The file is JSON, with a string for each line of a cell, \
                               so an edit must match within one line, escaped as in JSON.)";

/// `None` if it is not a notebook, or holds too many values.
pub(crate) fn cells(json: &[u8]) -> Option<String> {
    let notebook: Value = sprag_core::parse_json(json).ok()?;
    let mut lines = Vec::new();
    for (number, cell) in (1..).zip(notebook["cells"].as_array().filter(|cells| !cells.is_empty())?) {
        lines.push(format!("[cell {number}, {}]", cell["cell_type"].as_str()?));
        lines.extend(text_of(&cell["source"]).lines().map(String::from));
        for output in cell["outputs"].as_array().into_iter().flatten().map(output_of) {
            lines.push("[output]".into());
            lines.extend(output.lines().take(MAX_OUTPUT_LINES).map(String::from));
            let more = output.lines().skip(MAX_OUTPUT_LINES).count();
            lines.extend((more > 0).then(|| format!("[{more} more lines of output]")));
        }
    }
    Some(lines.join("\n"))
}

fn output_of(output: &Value) -> String {
    let Some(data) = output["data"].as_object() else {
        let error = output["ename"].as_str().map(|name| format!("{name}: {}", text_of(&output["evalue"])));
        return error.unwrap_or_else(|| text_of(&output["text"]));
    };
    let others = data.keys().filter(|kind| *kind != "text/plain").map(|kind| format!("[{kind}, not shown]\n"));
    others.chain(data.get("text/plain").map(text_of)).collect()
}

/// Text is stored whole, or as a list of lines with their endings.
fn text_of(value: &Value) -> String {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}
