<?php
// Prepended to a program. It writes what Excimer samples, each millisecond of CPU time, to the file own.txt.
$profiler = new ExcimerProfiler;
$profiler->setPeriod(0.001);
$profiler->setEventType(EXCIMER_CPU);
$profiler->start();
$path = getcwd() . '/own.txt';
register_shutdown_function(fn() => file_put_contents($path, $profiler->getLog()->formatCollapsed()));
