//! A symbol that leads to every entry point. A linker that is told to find it takes them all from
//! the archive, even where a build system puts that before the program's objects.

macro_rules! anchor {
    ($($name:ident)*) => {
        unsafe extern "C" {
            $(fn $name();)*
        }

        #[unsafe(export_name = "rankwise_fortran")]
        static ANCHOR: &[unsafe extern "C" fn()] = &[$($name),*];
    };
}

anchor! {
    __wrap_free __wrap_realloc _gfortran_caf_atomic_cas _gfortran_caf_atomic_define
    _gfortran_caf_atomic_op _gfortran_caf_atomic_ref _gfortran_caf_change_team
    _gfortran_caf_co_broadcast _gfortran_caf_co_broadcast_again _gfortran_caf_co_broadcast_boxed
    _gfortran_caf_co_broadcast_component _gfortran_caf_co_broadcast_unmeasured
    _gfortran_caf_co_broadcast_whole _gfortran_caf_co_max _gfortran_caf_co_min _gfortran_caf_co_reduce
    _gfortran_caf_co_sum _gfortran_caf_deregister _gfortran_caf_end_team _gfortran_caf_error_stop
    _gfortran_caf_error_stop_str _gfortran_caf_event_post _gfortran_caf_event_query
    _gfortran_caf_event_wait _gfortran_caf_fail_image _gfortran_caf_failed_images
    _gfortran_caf_finalize _gfortran_caf_form_team _gfortran_caf_get_from_remote
    _gfortran_caf_get_remote_function_index _gfortran_caf_get_team _gfortran_caf_image_status
    _gfortran_caf_init _gfortran_caf_is_present_on_remote _gfortran_caf_lock
    _gfortran_caf_num_images _gfortran_caf_random_init _gfortran_caf_register
    _gfortran_caf_register_accessor _gfortran_caf_register_accessors_finish
    _gfortran_caf_send_to_remote _gfortran_caf_stop_numeric _gfortran_caf_stop_str
    _gfortran_caf_stopped_images _gfortran_caf_sync_all _gfortran_caf_sync_images
    _gfortran_caf_sync_memory _gfortran_caf_sync_team _gfortran_caf_team_number
    _gfortran_caf_this_image _gfortran_caf_transfer_between_remotes _gfortran_caf_unlock
}
