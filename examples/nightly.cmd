@echo off
rem One night's audit, for Windows' Task Scheduler:   nightly.cmd INPUT MODELS RUNS
rem It ends with the audit's status, and leaves what the audit said in RUNS\DATE.log.
setlocal
if not defined PICKGLASS set "PICKGLASS=pickglass"
if not defined RETRY_SECONDS set "RETRY_SECONDS=300"
for /f %%d in ('powershell -NoProfile -Command "Get-Date -Format yyyy-MM-dd"') do set "run=%~3\%%d"
if not defined run exit /b 1
if not exist "%~3" mkdir "%~3" || exit /b 1

set attempt=0
:audit
set /a attempt+=1
"%PICKGLASS%" audit "%~1" --model "%~2" -o "%run%" --fail-on-findings >"%run%.log" 2>&1
set status=%errorlevel%
rem Status 1 may be a passing fault, and the same command resumes.
if %status% neq 1 exit /b %status%
if %attempt% geq 3 exit /b 1
powershell -NoProfile -Command "Start-Sleep %RETRY_SECONDS%"
goto audit
