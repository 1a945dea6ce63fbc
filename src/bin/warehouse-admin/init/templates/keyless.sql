-- ODS: a copy of a table that has no primary key. Each row gets an _id, so equal rows stay apart.
-- When the table gains a column, add it here, and run once: ./step.sh ods_@NAME@ --migrate
--
-- runs: minutely hourly
-- reads: stream:cdc_@NAME@
-- writes: table:ods_@NAME@

-- Times are taken as text, since MySQL allows 0000-00-00 and SQL does not.
CREATE TEMPORARY TABLE changes (
    @COLUMNS@
) WITH ('connector' = 'rtdw', 'address' = 'stream:cdc_@NAME@', 'changelog-mode' = 'retract');

CREATE TEMPORARY TABLE mirror WITH ('connector' = 'rtdw', 'address' = 'table:ods_@NAME@')
LIKE changes (EXCLUDING OPTIONS);

INSERT INTO mirror SELECT * FROM changes;
