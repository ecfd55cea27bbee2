//! Holds the manual to the code.

use checkpost_control_plane::lifecycle::CLASSES;
use checkpost_findings::Format;
use checkpost_protocol::ErrorCode;

use crate::support::{Folder, run};

fn doc(name: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn every_data_class_error_code_and_format_is_documented() {
    for class in CLASSES {
        let places: Vec<_> = class.tables.iter().map(|table| table.name).chain(class.objects).collect();
        let row = format!("| {} | `{}` | {} | {} |", class.name, places.join("`, `"), class.content, class.lifetime);
        assert!(doc("data-lifecycle.md").contains(&row), "{row}");
    }
    for code in ErrorCode::ALL {
        assert!(doc("protocol.md").contains(&format!("| `{}` | {} |", code.as_str(), code.status())), "{code:?}");
    }
    for name in Format::names() {
        assert!(doc("reports.md").contains(&format!("| `{name}` |")), "{name}");
    }
}

#[test]
fn the_published_schemas_are_current_and_every_setting_is_documented() {
    let printed = |name| run(&mut Folder::new().checkpost(&["schema", name]));
    for name in ["brief", "config", "envelope", "result"] {
        assert!(
            printed(name).stdout == doc(&format!("schemas/{name}.json")),
            "run `checkpost schema {name} > docs/schemas/{name}.json`"
        );
    }
    for key in printed("config").json()["$defs"]["Check"]["properties"].as_object().unwrap().keys() {
        assert!(doc("configuration.md").contains(&format!("| `{key}` |")), "{key}");
    }
}
