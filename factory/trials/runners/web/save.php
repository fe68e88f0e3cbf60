<?php
// Receives the answers of one experiment as they come, into one file for each session, and hands out its lists in turn.

// The web server must be able to write here. Choose a folder that it does not serve.
const DATA = __DIR__ . '/../data';
const EXPERIMENT = 'EXPERIMENT_NAME';
const MOST_BYTES = 20000000;  // in a request, and in a file

function reply(int $status, array $content): never
{
    http_response_code($status);
    header('Content-Type: application/json');
    exit(json_encode($content));
}

// Opens a file for this request alone, and makes it if it is not there.
function open_locked(string $name)
{
    $has_folder = is_dir(DATA) || @mkdir(DATA, 0770, true) || is_dir(DATA);
    $file = $has_folder ? @fopen(DATA . '/' . $name, 'c+') : false;
    if (!$file || !flock($file, LOCK_EX)) {
        reply(500, ['error' => 'The data folder cannot be written.']);
    }
    return $file;
}

function write_at($file, int $offset, string $text): void
{
    $is_written = ftruncate($file, $offset) && fseek($file, $offset) === 0 && @fwrite($file, $text) === strlen($text);
    if (!$is_written || !fsync($file)) {
        reply(500, ['error' => 'The data could not be written.']);
    }
}

$request = json_decode(file_get_contents('php://input', length: MOST_BYTES), true);
if (!is_array($request)) {
    reply(400, ['error' => 'This takes a POST of JSON.']);
}

if (($request['action'] ?? '') === 'next_turn') {
    $file = open_locked('.turn-' . EXPERIMENT);
    $turn = (int) stream_get_contents($file);
    write_at($file, 0, (string) ($turn + 1));
    reply(201, ['turn' => $turn]);
}

$name = $request['filename'] ?? null;
$text = $request['filedata'] ?? null;
$rows_before = $request['rows_before'] ?? null;
$is_name = is_string($name) && preg_match('/^(oddity|abx|naming)_s[a-z0-9]{12}\.csv$/D', $name);
if (!$is_name || !is_string($text) || !is_int($rows_before) || $rows_before < 0) {
    reply(400, ['error' => 'This takes filename, filedata and rows_before.']);
}
$rows = explode("\n", rtrim($text, "\n"));
$heading = array_shift($rows);

$file = open_locked($name);
$stored = stream_get_contents($file);
// A line that was cut off, as by a full disk, is written again.
$end = str_contains($stored, "\n") ? strrpos($stored, "\n") + 1 : 0;
$count = max(0, substr_count($stored, "\n") - 1);

// Rows that are here already are never changed. If some are missing before these, the reply makes the page send them.
if ($rows_before <= $count) {
    $new = array_slice($rows, $count - $rows_before);
    $lines = $end ? $new : [$heading, ...$new];
    $added = $lines ? implode("\n", $lines) . "\n" : '';
    if ($end + strlen($added) > MOST_BYTES) {
        reply(413, ['error' => 'The file is too large.']);
    }
    write_at($file, $end, $added);
    $count += count($new);
}
reply(201, ['rows' => $count]);
