use std::path::Path;

use crate::{ROOT, checkout, rdjsonl, try_read};

/// A path outside the repository gets a `?` before it.
fn resolved(root: &Path, dir: &str, path: &str) -> String {
    let result = try_read(root, dir, rdjsonl(&[("r", path, 1, "m")]).as_bytes()).unwrap();
    let finding = &result.findings[0];
    format!("{}{}", if finding.external { "?" } else { "" }, finding.path.as_deref().unwrap())
}

#[test]
fn every_spelling_becomes_relative_to_the_repository() {
    let cases = [
        (ROOT, "", "/builds/shop/src/a.py", "src/a.py"),
        (ROOT, "", "file:///builds/shop/src/a%20b.py", "src/a b.py"),
        (ROOT, "", "file://localhost/builds/shop/a.py", "a.py"),
        (ROOT, "web", r".\src\a.ts", "web/src/a.ts"),
        (ROOT, "web", "../lib/a.ts", "lib/a.ts"),
        (ROOT, "", "../shop/a.py", "a.py"),
        (r"D:\a\shop", "", r"d:\a\shop\src\a.cs", "src/a.cs"),
        (r"D:\a\shop", "", "file:///D:/a/shop/src/a.cs", "src/a.cs"),
        (ROOT, "", "/builds/shop-other/src/a.py", "?a.py"),
        (ROOT, "", "../../home/user/a.py", "?a.py"),
        (ROOT, "", r"C:\Users\user\a.cs", "?a.cs"),
    ];
    for (root, dir, path, expected) in cases {
        assert_eq!(resolved(Path::new(root), dir, path), expected, "{path}");
    }
}

#[test]
fn a_containers_root_is_found_and_a_dependency_is_not_taken_for_it() {
    let folder = checkout(&[("api/src/a.py", ""), ("src/a.py", "")]);
    assert_eq!(resolved(folder.path(), "", "/mounted/at/api/src/a.py"), "api/src/a.py");
    assert_eq!(resolved(folder.path(), "api", "/mounted/src/a.py"), "api/src/a.py");
    assert_eq!(resolved(folder.path(), "", "/opt/python/site-packages/src/a.py"), "?a.py");
    assert_eq!(resolved(folder.path(), "", "/mounted/src/missing.py"), "?missing.py");
}
