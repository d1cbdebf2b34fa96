package console_test

import (
	"bytes"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncemill/oncemill/consumer/console"
)

const typed = `(?s)<textarea[^>]*>\n(.*)</textarea>`

func (f *fixture) base() string { return f.get("/letters/1/edit").all(`base=(\w+)`)[0] }

func (f *fixture) upload(payload []byte) reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", "payload")
	require.NoError(f.t, err)
	_, err = file.Write(payload)
	require.NoError(f.t, err)
	require.NoError(f.t, form.Close())
	return f.send(http.MethodPost, "/letters/1/edit?base="+f.base(), &body, func(r *http.Request) { r.Header.Set("Content-Type", form.FormDataContentType()) })
}

func TestWhatABrowserWouldAlterIsEditedAsAFile(t *testing.T) {
	for name, payload := range map[string]string{"binary": "\xff\x00\r\n", "NUL": "a\x00b", "mixed line ends": "a\r\nb\n", "lone CR": "a\rb"} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
				f.park("boom", event("e", payload))
				require.NotContains(t, f.get("/letters/1/edit").body, "<textarea")
				require.Equal(t, http.StatusBadRequest, f.post("/letters/1/edit", url.Values{"base": {f.base()}, "text": {"typed"}}).status)

				require.Equal(t, "/letters/1", f.upload([]byte(payload+payload)).path)
				download := f.get("/letters/1/payload")
				require.Equal(t, payload+payload, download.body)
				require.Equal(t, "application/octet-stream", download.header.Get("Content-Type"))
				require.Equal(t, payload, f.get("/letters/1/payload?original=1").body)
				require.Equal(t, []string{"edit by operator"}, f.actions(1))
			})
		})
	}
}

func TestADoubtfulEditIsRefusedAndItsTextKept(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", event("e", `{"cents": 1}`))
		stale := f.base()
		require.NoError(t, f.Edit(t.Context(), 1, []byte(`{"cents": 2}`)))

		for _, c := range []struct{ base, text, want string }{
			{stale, `{"cents": 3}`, "Someone has changed this payload"},
			{f.base(), `{"cents": 3,}`, "the new one is not"},
			{f.base(), "", "is empty"},
		} {
			r := f.post("/letters/1/edit", url.Values{"base": {c.base}, "ends": {"lf"}, "text": {c.text}})
			require.Contains(t, r.text(), c.want)
			require.Equal(t, []string{c.text}, r.all(typed))
		}
		for _, size := range []int{16<<20 + 1, 17 << 20} { // the second is not read to its end
			r := f.upload(make([]byte, size))
			require.Regexp(t, "over the limit of 16 MiB.* Choose it again", r.text())
			require.Equal(t, []string{f.base()}, r.all(`base=(\w+)`))
		}
		require.Equal(t, []string{"edit by another"}, f.actions(1))

		f.upload([]byte("\ufeff[4]"))
		require.Equal(t, "[4]", string(f.letter(1).EditedPayload))
		f.post("/letters/1/edit", url.Values{"base": {f.base()}, "ends": {"lf"}, "text": {"five"}, "verbatim": {"1"}})
		require.Equal(t, "five", string(f.letter(1).EditedPayload))
	})
}

// saveAgain sends the form of a page as a browser would, with some fields changed.
func (f *fixture) saveAgain(page reply, pairs ...string) reply {
	form := url.Values{"base": page.all(`base=(\w*)`), "ends": page.all(`name="ends" value="(\w+)"`), "text": page.all(typed)}
	for pair := range slices.Chunk(pairs, 2) {
		form.Set(pair[0], pair[1])
	}
	return f.post("/letters/1/edit", form)
}

func TestSavingAgainAfterARefusedUploadStoresThatUpload(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", event("e", "{\"old\":\n1}"))
		for _, upload := range []string{"{\r\n\"new\": 2,}\r\n", "", "{\n<b>&amp;"} {
			refused := f.upload([]byte(upload))
			require.Equal(t, http.StatusBadRequest, refused.status)
			require.Equal(t, "/letters/1", f.saveAgain(refused, "verbatim", "1").path)
			require.Equal(t, upload, f.get("/letters/1/payload").body)
		}

		refused := f.upload([]byte("{\xff"))
		require.Contains(t, refused.text(), "Choose it again")
		require.Equal(t, http.StatusBadRequest, f.saveAgain(refused, "verbatim", "1").status)
		require.Len(t, f.actions(1), 3)
	})
}

func TestAnEditOfMalformedJSONIsChecked(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", event("e", "{\"a\": 1\n \"b\": 2,}"))
		editor := f.get("/letters/1/edit")
		require.Contains(t, editor.text(), "not valid JSON: at line 2, column 2")
		refused := f.saveAgain(editor, "text", "{\"a\": 1,\r\n \"b\": 2,}")
		require.Contains(t, refused.text(), "Not saved: the new payload is not valid JSON: at line 2, column 9")
		require.Empty(t, f.actions(1))
	})
}

func TestALateEditKeepsItsText(t *testing.T) {
	inMemory(t, console.Config{}, func(t *testing.T, f *fixture) {
		f.park("boom", event("e", "old"))
		editor := f.get("/letters/1/edit")
		f.form("/discard?id=1").confirm()
		refused := f.saveAgain(editor, "text", "an hour of work")
		require.Equal(t, http.StatusConflict, refused.status)
		require.Contains(t, refused.text(), "Letter 1 is closed")
		require.Equal(t, []string{"an hour of work"}, refused.all(typed))
		require.False(t, f.letter(1).Edited)
	})
}
