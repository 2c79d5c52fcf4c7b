"""The store's layout, one numbered step at a time. A released step never changes."""

MIGRATIONS = (
    """
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    INSERT INTO facts VALUES ('key', json_quote(lower(hex(randomblob(3)))));

    CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
    -- Labels keep the names that they came with, and are read through this.
    CREATE TABLE aliases (name TEXT PRIMARY KEY, class TEXT NOT NULL);

    CREATE TABLE images (
        id INTEGER PRIMARY KEY,
        digest TEXT NOT NULL UNIQUE,
        path TEXT NOT NULL,
        size INTEGER NOT NULL,
        width INTEGER NOT NULL,
        height INTEGER NOT NULL,
        piece TEXT,
        fingerprint INTEGER NOT NULL,
        taken REAL,
        latitude REAL,
        longitude REAL,
        state TEXT NOT NULL DEFAULT 'unlabelled'
            CHECK (state IN ('unlabelled', 'out', 'labelled', 'skipped', 'removed')),
        split TEXT NOT NULL DEFAULT 'pool' CHECK (split IN ('pool', 'val', 'test', 'gap')),
        split_by TEXT CHECK (split_by IN ('user', 'fieldpick')),
        block INTEGER,
        group_name TEXT,
        prediction INTEGER REFERENCES predictions (id),
        version_id INTEGER REFERENCES versions (id)
    );
    CREATE INDEX images_by_state ON images (split, state);

    -- Every file that was read, so that one which has not changed is not read again.
    CREATE TABLE files (
        path TEXT PRIMARY KEY,
        size INTEGER NOT NULL,
        modified INTEGER NOT NULL,
        sampling TEXT NOT NULL,
        found TEXT NOT NULL
    );

    CREATE TABLE versions (
        id INTEGER PRIMARY KEY,
        image_id INTEGER NOT NULL REFERENCES images (id),
        created TEXT NOT NULL DEFAULT (datetime()),
        source TEXT NOT NULL,
        counts TEXT NOT NULL,
        labels TEXT NOT NULL
    );
    CREATE INDEX versions_by_image ON versions (image_id);
    CREATE TRIGGER versions_stay BEFORE UPDATE ON versions
        BEGIN SELECT raise(ABORT, 'labels are never overwritten'); END;
    CREATE TRIGGER versions_last BEFORE DELETE ON versions
        BEGIN SELECT raise(ABORT, 'labels are never deleted'); END;

    CREATE TABLE predictions (id INTEGER PRIMARY KEY, labels TEXT NOT NULL);

    -- Each command that can be undone, and its images' rows as they were before it.
    CREATE TABLE actions (
        id INTEGER PRIMARY KEY,
        created TEXT NOT NULL DEFAULT (datetime()),
        description TEXT NOT NULL,
        names TEXT NOT NULL,
        after_version INTEGER NOT NULL,
        last_version INTEGER NOT NULL,
        undone INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE changes (
        action_id INTEGER NOT NULL REFERENCES actions (id),
        image_id INTEGER NOT NULL REFERENCES images (id),
        state TEXT NOT NULL,
        version_id INTEGER,
        prediction INTEGER,
        split TEXT NOT NULL,
        split_by TEXT,
        block INTEGER,
        group_name TEXT,
        PRIMARY KEY (action_id, image_id)
    );

    CREATE TABLE batches (
        id INTEGER PRIMARY KEY,
        created TEXT NOT NULL DEFAULT (datetime()),
        strategy TEXT NOT NULL,
        format TEXT NOT NULL,
        url TEXT,
        written INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE items (
        batch_id INTEGER NOT NULL REFERENCES batches (id),
        image_id INTEGER NOT NULL REFERENCES images (id),
        stem TEXT NOT NULL,
        score REAL NOT NULL,
        reason TEXT NOT NULL,
        sent TEXT NOT NULL,
        labeller TEXT NOT NULL,
        open INTEGER NOT NULL DEFAULT 1,
        UNIQUE (image_id, batch_id)
    );

    -- What each label file last said about an image, so that reading it again changes nothing.
    CREATE TABLE readings (
        source TEXT NOT NULL,
        image_id INTEGER NOT NULL REFERENCES images (id),
        digest TEXT NOT NULL,
        PRIMARY KEY (source, image_id)
    );

    CREATE TABLE rounds (
        id INTEGER PRIMARY KEY,
        created TEXT NOT NULL DEFAULT (datetime()),
        model TEXT NOT NULL,
        lesson TEXT NOT NULL,
        images INTEGER NOT NULL,
        objects INTEGER NOT NULL,
        seconds REAL NOT NULL
    );
    CREATE TABLE scores (
        round_id INTEGER NOT NULL REFERENCES rounds (id),
        split TEXT NOT NULL,
        truth TEXT NOT NULL,
        result TEXT NOT NULL,
        PRIMARY KEY (round_id, split)
    );
    """,
    """
    -- Edits on the labelling page that have not been accepted yet.
    CREATE TABLE drafts (
        image_id INTEGER PRIMARY KEY REFERENCES images (id),
        labeller TEXT NOT NULL,
        labels TEXT NOT NULL,
        base INTEGER REFERENCES versions (id)  -- the labels that it is an edit of; newer ones hide it
    );
    CREATE INDEX open_items ON items (image_id) WHERE open;
    CREATE TABLE efforts (image_id INTEGER NOT NULL REFERENCES images (id), seconds REAL NOT NULL);
    -- Objects whose class a person has confirmed in the grid.
    CREATE TABLE confirmations (
        image_id INTEGER NOT NULL REFERENCES images (id),
        shape TEXT NOT NULL,
        PRIMARY KEY (image_id, shape)
    );
    """,
)
