//! Importing `.xlsx` files.

use std::io::{Cursor, Write};

use surehook_tests::*;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::{export, import, old_format};

const URL: &str = "http://127.0.0.1:9/";
const NAMES: &str = "Account|URL|Events|Secret|Active";

/// A sheet's XML. `|` parts the cells of a row. A cell is text, unless it begins with `>` or `t=` and is XML.
fn sheet(rows: &[&str], after_rows: &str) -> String {
    let mut xml = String::new();
    for (row, number) in rows.iter().zip(1..) {
        xml += &format!(r#"<row r="{number}">"#);
        for (cell, column) in row.split('|').zip('A'..).filter(|(cell, _)| !cell.is_empty()) {
            let is_xml = cell.starts_with('>') || cell.starts_with("t=");
            let rest = if is_xml { cell.into() } else { format!(r#"t="inlineStr"><is><t>{cell}</t></is>"#) };
            xml += &format!(r#"<c r="{column}{number}" {rest}</c>"#);
        }
        xml += "</row>";
    }
    format!("<worksheet><sheetData>{xml}</sheetData>{after_rows}</worksheet>")
}

fn workbook(sheets: &[(&str, String)]) -> Vec<u8> {
    const TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let relation =
        |id: &str, kind: &str, to: &str| format!(r#"<Relationship Id="{id}" Type="{TYPES}/{kind}" Target="{to}"/>"#);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |path: &str, xml: &str| {
        zip.start_file(path, SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let mut listed = String::new();
    let mut relations = String::new();
    for (name, xml) in sheets {
        add(&format!("xl/worksheets/{name}.xml"), xml);
        listed += &format!(r#"<sheet name="{name}" r:id="{name}"/>"#);
        relations += &relation(name, "worksheet", &format!("worksheets/{name}.xml"));
    }
    add(
        "_rels/.rels",
        &format!("<Relationships>{}</Relationships>", relation("w", "officeDocument", "xl/workbook.xml")),
    );
    add("xl/workbook.xml", &format!(r#"<workbook xmlns:r="{TYPES}"><sheets>{listed}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", &format!("<Relationships>{relations}</Relationships>"));
    zip.finish().unwrap().into_inner()
}

#[tokio::test]
async fn cells_are_read_as_the_sheet_shows_them_and_a_bad_row_is_named_by_its_number() {
    let world = old_format().await;
    let rows = [
        "Our\ncustomers",
        "",
        NAMES,
        &format!(r#"007|{URL}|order.paid|00123456|t="b"><v>0</v>"#),
        &format!(r#"><v>1001</v>|{URL}||t="str"><f>D4</f><v>worked out</v>"#),
        &format!("c|{URL}||><v>1.23456789012346E+17</v>"),
        &format!(r#"d|{URL}|t="e"><v>#N/A</v>"#),
        &format!("e|{URL}|><f>C4</f>"),
    ];
    let merged = r#"<mergeCells><mergeCell ref="C4:C5"/></mergeCells>"#;
    let file = workbook(&[("Readme", sheet(&["Fill in the next sheet"], "")), ("Hooks", sheet(&rows, merged))]);
    let finished = import(&world, file, "").await;
    for words in [
        "row 6: secret: is a number as a spreadsheet shortens it",
        "row 7: events: is a program's word",
        "row 8: has a formula without a result",
        "2 subscriptions and 2 accounts made",
    ] {
        finished.says(1, words);
    }
    let read = |row: &Value| json!(["account", "events", "secret", "active"].map(|name| &row[name]));
    assert_eq!(
        export(&world).await.iter().map(read).collect::<Value>(),
        json!([["007", ["order.paid"], "00123456", false], ["1001", ["order.paid"], "worked out", true]])
    );
}

#[tokio::test]
async fn of_several_sheets_with_subscriptions_the_user_chooses() {
    let world = World::new().await;
    let file = workbook(&["Live", "Old"].map(|name| (name, sheet(&[NAMES, &format!("{name}|{URL}")], ""))));
    import(&world, &file, "").await.says(1, r#"the sheets ["Live", "Old"] all hold subscriptions"#);
    import(&world, &file, "--sheet New").await.says(1, "no such sheet");
    import(&world, &file[..file.len() / 2], "--sheet Live").await.says(1, "is damaged");
    import(&world, workbook(&[("A", sheet(&["Customer|URL"], ""))]), "").await.says(1, "names no column account");
    import(&world, &file, "--sheet live").await.says(0, "1 subscriptions");
    assert_eq!(each(&export(&world).await, "account"), ["Live"]);
}
