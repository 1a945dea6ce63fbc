-- DM: a view to copy from. Save the copy in this folder under a name of its own, and run.sh takes it up.
-- After an edit to a view that has run, run it once as: ./step.sh dm-example --migrate
--
-- runs: minutely
-- reads: @INPUT@
-- writes: table:dm_example

-- A view declares only the columns that it needs. These list them all: table-query '@INPUT@' --describe
CREATE TEMPORARY TABLE input (
    @COLUMNS@
) WITH ('connector' = 'rtdw', 'address' = '@INPUT@', 'changelog-mode' = '@MODE@');

CREATE TEMPORARY TABLE example (
    @RESULT@
) WITH ('connector' = 'rtdw', 'address' = 'table:dm_example');

INSERT INTO example
SELECT @SELECT@
FROM input
GROUP BY @GROUP@;
