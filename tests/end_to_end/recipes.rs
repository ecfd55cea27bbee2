//! `checkpost init`, and then `checkpost check` with the real tools.

use serde_json::Value;

use crate::support::{Folder, has_tool, run};

/// Each finding as its check, rule, path and line.
fn init_and_check(folder: &Folder) -> (Vec<String>, Value) {
    run(&mut folder.checkpost(&["init"])).exits(0);
    let result = folder.result(&[], 1);
    let text = |finding: &Value, key: &str| finding[key].as_str().unwrap_or_default().to_owned();
    let findings = result["findings"].as_array().unwrap().iter();
    (
        findings
            .map(|it| format!("{} {} {}:{}", text(it, "check"), text(it, "rule"), text(it, "path"), it["line"]))
            .collect(),
        result,
    )
}

#[test]
fn rust() {
    let folder = Folder::new();
    folder.write("engine/Cargo.toml", "[workspace]\nmembers = [\"core\"]\nresolver = \"3\"\n");
    folder.write("engine/core/Cargo.toml", "[package]\nname = \"core1\"\nedition = \"2024\"\n");
    let source = "pub fn one() -> u8 {\n    return 1;\n}\n#[test]\nfn two() {\n    assert_eq!(one(), 2);\n}\n#[test]\n#[ignore]\nfn later() {}\n";
    let (findings, result) = init_and_check(folder.write("engine/core/src/lib.rs", source));
    let expected = [
        "cargo-test-engine two engine/core/src/lib.rs:6",
        "clippy-engine clippy::needless_return engine/core/src/lib.rs:2",
    ];
    assert_eq!(findings, expected);
    assert_eq!(result["tests"].to_string(), r#"{"failed":1,"passed":0,"skipped":1}"#);

    folder
        .write("engine/core/src/lib.rs", "pub fn one() -> u8 { \"\" }\n")
        .check(&[])
        .exits(1)
        .says("[E0308]")
        .says("which did not pass");
    run(&mut folder.checkpost(&["init"])).exits(2).says("already exists");
}

#[test]
fn python() {
    if has_tool("ruff --version && mypy --version && python3 -m pytest --version") {
        let folder = Folder::new();
        folder
            .write("pyproject.toml", "[tool.mypy]\n[tool.ruff.lint]\nselect = [\"F\"]\n")
            .write("cart.py", "import os\n\ncount: int = \"1\"\n");
        folder.write("tests/test_cart.py", "import cart\n\n\ndef test_count():\n    assert cart.count == 1\n");
        let expected = [
            "ruff F401 cart.py:1",
            "mypy assignment cart.py:3",
            "pytest tests.test_cart.test_count tests/test_cart.py:5",
        ];
        assert_eq!(init_and_check(&folder).0, expected);
        folder.write("cart.py", "count: int = 1\n").check(&[]).exits(0);
    }
}

#[test]
fn typescript() {
    if has_tool("eslint --version && tsc --version && node --version") {
        let folder = Folder::new();
        folder
            .write("package.json", r#"{"scripts": {"test": "node --test"}}"#)
            .write("tsconfig.json", r#"{"include": ["src"]}"#);
        let link = r#"mkdir -p node_modules/.bin; ln -s "$(command -v eslint)" "$(command -v tsc)" node_modules/.bin"#;
        run(crate::support::command("sh").args(["-ec", link]).current_dir(folder.path(""))).exits(0);
        folder.write("eslint.config.mjs", "export default [{ rules: { eqeqeq: 'error' } }];\n");
        folder.write("src/a.js", "console.log(1 == 2);\n").write("src/b.ts", "export const n: number = '1';\n");
        folder.write("a.test.js", "require('node:test')('adds', () => {\n  throw new Error('no');\n});\n");
        assert_eq!(
            init_and_check(&folder).0,
            ["eslint eqeqeq src/a.js:1", "tsc TS2322 src/b.ts:1", "node-test adds a.test.js:2"]
        );
    }
}

#[test]
fn go() {
    if has_tool("go version") {
        let folder = Folder::new();
        folder.write("go.mod", "module example.com/shop\n\ngo 1.19\n");
        folder.write("cart/cart.go", "package cart\n\nfunc One() int {\n\tx := 1\n\tx = x\n\treturn x\n}\n");
        folder.write(
            "cart/cart_test.go",
            "package cart\n\nimport \"testing\"\n\nfunc TestOne(t *testing.T) {\n\tt.Error(\"no\")\n\tt.Log(\"later\")\n}\n",
        );
        let expected = ["go-vet go-vet cart/cart.go:5", "go-test example.com/shop/cart.TestOne cart/cart_test.go:6"];
        assert_eq!(init_and_check(&folder).0, expected);
        assert_eq!(
            folder.write("cart/cart.go", "package cart\n\nvar x int = \"\"\n").result(&[], 1)["checks"][1]["status"],
            "fail"
        );
    }
}

#[test]
fn shell() {
    if has_tool("shellcheck --version") {
        let folder = Folder::new();
        folder
            .write("my scripts/a.sh", "#!/bin/sh\nfor f in $(ls ./*.txt); do echo \"$f\"; done\n")
            .write("b.sh", "#!/bin/sh\n");
        assert_eq!(init_and_check(&folder).0, ["shellcheck ShellCheck.SC2045 my scripts/a.sh:2"]);
    }
}

#[test]
fn an_unknown_kind_of_project_gets_no_configuration() {
    run(&mut Folder::new().checkpost(&["init"])).exits(2).says("found no Rust");
}

#[test]
fn init_leaves_out_benchmarks_that_need_nightly_and_asks_for_missing_packages() {
    let project = Folder::new();
    project.write("Cargo.toml", "[package]\nname = 'a'\nedition = '2024'\n").write("src/lib.rs", "");
    project
        .write("benches/speed.rs", "#![feature(test)]\n")
        .write("package.json", r#"{"devDependencies": {"tap": "16"}}"#);
    run(&mut project.checkpost(&["init"])).exits(0).says("run `npm install`");
    project.check(&[]).exits(0);
}
