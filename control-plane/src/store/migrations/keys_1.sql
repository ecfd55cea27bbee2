CREATE TABLE sealing_keys (
    id TEXT PRIMARY KEY,
    material {bytes} NOT NULL,
    created_ms BIGINT NOT NULL
);
