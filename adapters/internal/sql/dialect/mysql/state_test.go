package mysql

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/adapters/internal/sql/engine"
)

func TestStateIn(t *testing.T) {
	for state, texts := range map[engine.State][]string{
		"": {
			"", "UPDATE t SET at = NOW(6), get_lock = 1", "SET @actor = ?", "SELECT 'GET_LOCK(1); SET a = 1' # GET_LOCK(", "INSERT INTO temporary VALUES (1)", "CALL pay(?)",
		},
		engine.Setting:        {"SET foreign_key_checks = 0", "SELECT 1; set @a = 1, @@timestamp = 2"},
		engine.TemporaryTable: {"CREATE TEMPORARY TABLE a (n int)", "create or replace temporary table a (n int)"},
		engine.AdvisoryLock:   {"SELECT get_lock /**/ (?, 0)", "DO GET_LOCK('a', 0)", `SELECT '\', GET_LOCK('a', 0)`, "SELECT /*! RELEASE_ALL_LOCKS() */"},
		engine.Identity:       {"SELECT trx_id FROM information_schema.`innodb_trx`"},
		engine.Unreadable:     {"EXECUTE pay"},
	} {
		for _, text := range texts {
			require.Equal(t, state, Dialect{}.StateIn(text), text)
		}
	}
}
