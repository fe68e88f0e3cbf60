<?php
// Receives the answers of one experiment as they come, into one file for each session, and hands out its lists in turn.

// The web server must be able to write here. Choose a folder that it does not serve.
const DATA = __DIR__ . '/../data';
const EXPERIMENT = 'EXPERIMENT_NAME';
const MAX_BYTES = 20000000;  // in a request, and in a file

function reply(int $status, array $content): never
{
    http_response_code($status);
    header('Content-Type: application/json');
    exit(json_encode($content));
}

// Opens a file for this request alone, and makes it if it is not there.
function open_locked(string $name)
{
    if (!is_dir(DATA)) {
        @mkdir(DATA, 0770, true);  // if this fails, so does opening the file
    }
    $file = @fopen(DATA . '/' . $name, 'c+');
    if (!$file || !flock($file, LOCK_EX)) {
        reply(500, ['error' => 'The data folder cannot be written.']);
    }
    return $file;
}

// Replaces all that the file has from $offset on, and returns only once the text is on the disk.
function write_at($file, int $offset, string $text): void
{
    $is_written = ftruncate($file, $offset) && fseek($file, $offset) === 0 && @fwrite($file, $text) === strlen($text);
    if (!$is_written || !fsync($file)) {
        reply(500, ['error' => 'The data could not be written.']);
    }
}

$request = json_decode(file_get_contents('php://input', length: MAX_BYTES), true);
if (!is_array($request)) {
    reply(400, ['error' => 'This takes a POST of JSON.']);
}

// Each new observer asks for a turn, from which the page computes the list.
if (($request['action'] ?? '') === 'next_turn') {
    $file = open_locked('.turn-' . EXPERIMENT);
    $turn = (int) stream_get_contents($file);
    write_at($file, 0, (string) ($turn + 1));
    reply(201, ['turn' => $turn]);
}

// Any other request brings the heading and some rows, and says how many rows of the session came before these.
$name = $request['filename'] ?? null;
$text = $request['filedata'] ?? null;
$rows_before = $request['rows_before'] ?? null;
// The name is that of a task and a session. Nothing else is accepted, so no request can reach another file.
$is_name = is_string($name) && preg_match('/^[a-z0-9_]{1,30}_s[a-z0-9]{12}\.csv$/D', $name);
if (!$is_name || !is_string($text) || !is_int($rows_before) || $rows_before < 0) {
    reply(400, ['error' => 'This takes filename, filedata and rows_before.']);
}
$rows = explode("\n", rtrim($text, "\n"));
$heading = array_shift($rows);

$file = open_locked($name);
$stored = stream_get_contents($file);
// A line that was cut off, as by a full disk, is written again.
$whole_bytes = str_contains($stored, "\n") ? strrpos($stored, "\n") + 1 : 0;
$rows_stored = max(0, substr_count($stored, "\n") - 1);

// Rows that are here already are never changed. If some are missing before these, the reply makes the page send them.
if ($rows_before <= $rows_stored) {
    $new_rows = array_slice($rows, $rows_stored - $rows_before);
    $lines = $whole_bytes ? $new_rows : [$heading, ...$new_rows];
    $added = $lines ? implode("\n", $lines) . "\n" : '';
    if ($whole_bytes + strlen($added) > MAX_BYTES) {
        reply(413, ['error' => 'The file is too large.']);
    }
    write_at($file, $whole_bytes, $added);
    $rows_stored += count($new_rows);
}
reply(201, ['rows' => $rows_stored]);
